package composeimport

import (
	"strings"
	"testing"
)

func TestABuildIsTranslated(t *testing.T) {
	m, _ := imported(t, `
services:
  web:
    build:
      context: app
      dockerfile: docker/web
      target: prod
      args: {NODE_ENV: production, EMPTY: "", PRICE: "$${a:b}", NPM_TOKEN: npm-4f9a1c77e2, OUTFIT_TEST_UNSET: null}
      secrets: [npm, {source: key, target: deploy}]
      shm_size: 1g
secrets: {npm: {environment: NPM_TOKEN}, key: {file: deploy.key}}`)
	for _, want := range []string{
		`images:
  web:
    build:
      context: ../../app
      dockerfile: docker/web
      target: prod
      args:
        EMPTY: ''
        NODE_ENV: production
        PRICE: $${a:b}
      secrets:
        deploy:
          file: ../../deploy.key
        npm:
          env: NPM_TOKEN
install:`,
		"args.NPM_TOKEN: left out, since it seems to hold a secret",
		"build.shm_size: not translated",
	} {
		if !strings.Contains(string(m.Manifest), want) {
			t.Errorf("want %q in\n%s", want, m.Manifest)
		}
	}
	if text := string(m.Manifest); strings.Contains(text, "4f9a1c77e2") || strings.Contains(text, "no imported service uses it") {
		t.Errorf("got\n%s", text)
	}
}

func TestAServiceGetsTheImageThatAnotherBuilds(t *testing.T) {
	for _, services := range []string{
		`{web: {build: ., image: shopapp}, worker: {image: shopapp}}`,
		`{web: {build: ., image: shopapp}, a-worker: {image: "docker.io/library/shopapp:latest"}}`,
		`{web: {build: .}, worker: {image: shop-web}}`,
		`{web: {build: {context: ., tags: ["app:1"]}}, worker: {image: "app:1"}}`,
		`{web: {build: ., image: shopapp, profiles: [build]}, worker: {image: shopapp}}`,
		`{web: {build: .}, worker: {build: .}}`,
	} {
		m, parsed := imported(t, "services: "+services)
		if len(parsed.Images) != 1 || parsed.Images["web"].Build == nil {
			t.Errorf("%s: got\n%s", services, m.Manifest)
		}
	}
}

func TestAnInlineDockerfileBecomesAFileOfTheModule(t *testing.T) {
	m, parsed := imported(t, `services: {web: {build: {dockerfile_inline: "FROM scratch\n"}}}`)
	if got := parsed.Images["web"].Build.Dockerfile; got != "modules/shop/web.Dockerfile" || string(m.Files["web.Dockerfile"].Content) != "FROM scratch\n" {
		t.Errorf("got the Dockerfile %s, and the files %v", got, m.Files)
	}
}

func TestABuildThatOutfitCannotRunBecomesAnArchive(t *testing.T) {
	for services, reason := range map[string]string{
		`{web: {build: "https://example.com/app.git"}}`:                    "its context isn't a folder",
		`{web: {build: {context: ., additional_contexts: {a: ./a}}}}`:      "further contexts",
		`{web: {build: .}, base: {build: {context: base}, image: mybase}}`: "an image that another service builds",
	} {
		m, parsed := imported(t, "services: "+services, "Dockerfile", "FROM mybase")
		if from := parsed.Images["web"].From; from == nil || from.String() != "archive:./web.tar" || !strings.Contains(string(m.Manifest), reason) {
			t.Errorf("%s: got\n%s", services, m.Manifest)
		}
	}
}
