# A team's own program, on Debian, with each of two versions of OpenTofu, for two platforms.
# Put your own repositories under `publish`, and run:  ./build.sh && outfit mirror --publish
outfit: 1
name: runners

images:
  # The program by itself, for other images and other teams to copy from.
  runner-bin:
    base: scratch
    tag: 0.16.0
    platforms: [linux/amd64, linux/arm64]
    copy: [{file: "dist/runner-${platform:arch}", dest: /runner}]
    publish: [registry.example.com/runner-bin]

  # One image for each version: runner:tofu-1.10.7 and runner:tofu-1.11.5.
  runner:
    matrix: {tofu: [1.10.7, 1.11.5]}
    tag: tofu-${matrix:tofu}
    base: docker.io/library/debian:12-slim
    platforms: [linux/amd64, linux/arm64]
    copy:
      - url: https://github.com/opentofu/opentofu/releases/download/v${matrix:tofu}/tofu_${matrix:tofu}_linux_${platform:arch}.zip
        src: tofu
        dest: /usr/local/bin/
      - {image: "project:runner-bin", src: /runner, dest: /usr/local/bin/}
    links: {/usr/local/bin/terraform: tofu}
    config:
      entrypoint: [runner]
      user: "65532"
      workdir: /tmp
      env: {HOME: /tmp}
    publish: [registry.example.com/runner]
