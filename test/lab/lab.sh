#!/bin/bash
# Test hosts with systemd as PID 1, sshd, sudo and a container engine each.
#
#   lab.sh prepare              install the packages and build the root file systems that are missing
#   lab.sh with CMD...          run CMD as the controller, in a network of its own; then remove all hosts
# and from within CMD:
#   lab.sh up N ENGINE          boot a fresh host hN at 10.177.0.(10+N) and fd77::(10+N); ENGINE is docker, podman,
#                               containerd (with what a kubelet needs) or none
#   lab.sh reboot N             cut its power and boot it again from the same disk
#   lab.sh enter N CMD...       run CMD on it without SSH
#   lab.sh down N               remove it
#
# CMD finds this script at $LAB, ssh_config in $LAB_RUN, tools.sh's programs on $PATH, and root file systems with
# PostgreSQL at $LAB_POSTGRES and with Redis and Caddy at $LAB_SERVERS. Debian 13 with PostgreSQL and MariaDB is at $LAB_LATER.
# kubernetes-tools.sh's folder is $LAB_KUBERNETES.
# docker-tools.sh's is $LAB_DOCKER. Debian's gosu is at $LAB_GOSU. The hosts' disks are in the user's cache, or in the folder $LAB_DISKS.
# No link, route or rule is added to the machine's own network.
set -euo pipefail

self=$(readlink -f "$0")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/outfit-lab
subnet=10.177.0
host_packages=systemd,systemd-sysv,dbus,openssh-server,sudo,nftables,iptables,iproute2,procps,curl,ca-certificates
host_packages+=,podman,runc,netavark,aardvark-dns,catatonit,docker.io,busybox-static,wireguard-tools,wireguard-go
host_packages+=,python3 # for Ansible, which the benchmarks run
base=$cache/host-$(sha256sum <<<"$host_packages" | cut -c1-12)
postgres=$cache/postgresql-15.tar.gz
servers=$cache/redis-caddy.tar.gz
later=$cache/postgresql-17-mariadb.tar.gz
cni=$cache/cni
gosu=$cache/gosu

fail() {
	echo "lab: $*" >&2
	exit 1
}

need_root() {
	[ "$(uname -s)" = Linux ] || fail "the test hosts need Linux"
	[ "$(id -u)" = 0 ] || fail "the test hosts need root, for namespaces and mounts; run: sudo make e2e"
}

install_packages() {
	local pair missing=()
	for pair in mmdebstrap:mmdebstrap docker-registry:docker-registry skopeo:skopeo ssh:openssh-client ip:iproute2 \
		pgrep:procps sqlite3:sqlite3 /usr/bin/time:time unshare:util-linux rpm:rpm npm:npm mvn:maven ansible-playbook:ansible-core buildah:buildah \
		swtpm:swtpm chromium:chromium pdftotext:poppler-utils git:git; do
		command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || missing+=(debian-archive-keyring)
	python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
	[ ${#missing[@]} -gt 0 ] || return 0
	command -v apt-get >/dev/null || fail "there is no apt-get here; install these yourself: ${missing[*]}"
	# Debian would start docker-registry on every address as soon as it is installed.
	if [[ " ${missing[*]} " = *" docker-registry "* && -d /run/systemd/system ]]; then
		systemctl mask docker-registry.service
	fi
	apt-get update -qq || echo "lab: some package lists could not be updated" >&2
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

prepare() {
	need_root
	install_packages
	"${self%/*}/tools.sh" >/dev/null
	"${self%/*}/kubernetes-tools.sh" >/dev/null
	"${self%/*}/docker-tools.sh" >/dev/null
	"${self%/*}/proxy-tools.sh" >/dev/null
	mkdir -p "$cache"
	exec 9>"$cache/lock"
	flock 9
	if [ ! -d "$base" ]; then
		echo "lab: building the hosts' root file system" >&2
		rm -rf --one-file-system "$base.part"
		mmdebstrap --quiet --mode=root --variant=apt --include="$host_packages" \
			--chrooted-customize-hook='useradd --create-home --password "*" admin && useradd --create-home --password "*" guest' \
			bookworm "$base.part"
		mv "$base.part" "$base"
	fi
	build_debian "$postgres" bookworm postgresql-15
	build_debian "$servers" bookworm redis-server,caddy
	build_debian "$later" trixie postgresql-17,mariadb-server
	extract "$cni" containernetworking-plugins usr/lib/cni
	extract "$gosu" gosu usr/sbin/gosu
}

# extract TO PACKAGE PATH takes one file or folder out of a Debian package.
extract() {
	[ ! -e "$1" ] || return 0
	rm -rf --one-file-system "$1.part"
	mmdebstrap --quiet --mode=root --variant=extract --include="$2" bookworm "$1.part"
	mv "$1.part/$3" "$1"
	rm -rf --one-file-system "$1.part"
}

build_debian() {
	[ ! -f "$1" ] || return 0
	echo "lab: building Debian with $3" >&2
	mmdebstrap --quiet --mode=root --variant=essential --include="$3" "$2" "$cache/part.tar.gz"
	mv "$cache/part.tar.gz" "$1"
}

with() {
	need_root
	[ -d "$base" ] && [ -f "$postgres" ] && [ -f "$servers" ] && [ -f "$later" ] && [ -d "$cni" ] && [ -f "$gosu" ] || fail "run \`$0 prepare\` first"
	local tree
	PATH=$("${self%/*}/tools.sh"):$PATH
	LAB_KUBERNETES=$("${self%/*}/kubernetes-tools.sh")
	LAB_DOCKER=$("${self%/*}/docker-tools.sh")
	tree=$(findmnt -n -t cgroup2 -o TARGET | head -1)
	[ -n "$tree" ] || fail "the test hosts need a mounted cgroup2 file system"
	LAB_RUN=$(mktemp -d "${LAB_DISKS:-$cache}/run-XXXXXX")
	export LAB=$self LAB_RUN LAB_KUBERNETES LAB_DOCKER LAB_CGROUP=$tree/outfit-${LAB_RUN##*/} LAB_POSTGRES=$postgres LAB_SERVERS=$servers LAB_BASE=$base LAB_GOSU=$gosu
	export LAB_LATER=$later OUTFIT_ADMIN_KEY=$LAB_RUN/admin.key
	trap 'kill_cgroup "$LAB_CGROUP"; leave_controllers "$LAB_RUN"/h*/controllers; rm -rf --one-file-system "$LAB_RUN"' EXIT
	trap 'exit 130' INT TERM
	ssh-keygen -q -t ed25519 -N '' -f "$LAB_RUN/id"
	printf 'Include %s/h*/ssh_config\nHost *\n User root\n IdentityFile %s/id\n IdentitiesOnly yes\n BatchMode yes\n ConnectTimeout 5\n' \
		"$LAB_RUN" "$LAB_RUN" >"$LAB_RUN/ssh_config"
	mkdir -p "$LAB_CGROUP/controller"
	unshare --net "$self" controller "$@"
}

# The bridge has no uplink, so nothing in the lab can reach anything outside it.
controller() {
	echo $$ >"$LAB_CGROUP/controller/cgroup.procs"
	ip link set lo up
	# A bridge with no address of its own borrows a port's, and removing that host would cut the others off.
	ip link add lab address 02:00:00:00:00:01 type bridge
	ip addr add $subnet.1/24 dev lab
	ip addr add fd77::1/64 dev lab nodad
	ip link set lab up
	exec "$@"
}

# A lab's cgroup holds only what that lab started.
kill_cgroup() {
	[ -d "$1" ] || return 0
	echo 1 >"$1/cgroup.kill"
	for _ in $(seq 400); do
		grep -q 'populated 0' "$1/cgroup.events" && break
		sleep 0.05
	done
	find "$1" -depth -type d -exec rmdir {} +
}

# A kubelet needs controllers, which are taken from cgroup v1. Each cgroup is made under the caller's own, and noted.
join_controllers() {
	local controllers path mount own
	while IFS=: read -r _ controllers path; do
		[ -n "$controllers" ] && mount=$(findmnt -n -t cgroup -O "$controllers" -o TARGET | head -1) && [ -n "$mount" ] || continue
		own=$mount$path/outfit-${LAB_RUN##*/}-$name
		mkdir -p "$own"
		echo "$controllers $own" >>"$dir/controllers"
		[ "$controllers" != cpuset ] || cp "$own"/../cpuset.{cpus,mems} "$own"
		echo $BASHPID >"$own/cgroup.procs"
	done <<<"$(cat /proc/self/cgroup)"
	grep -q ^memory "$dir/controllers" || fail "a host for Kubernetes needs a machine whose cgroup controllers are of version 1"
}

leave_controllers() {
	local file own
	for file; do
		[ -s "$file" ] || continue
		while read -r _ own; do find "$own" -depth -type d -exec rmdir {} +; done <"$file"
		: >"$file"
	done
}

select_host() {
	[ -n "${LAB_RUN:-}" ] && ip link show lab >/dev/null || fail "run this under \`$0 with\`"
	[[ ${1:-} =~ ^[0-9]+$ ]] || fail "a host is named by its number"
	name=h$1 address=$subnet.$((10 + $1)) dir=$LAB_RUN/h$1
}

# write_disk fills the upper layer of the host's overlay.
write_disk() {
	local engine=$1 disk=$dir/upper user unit
	mkdir -p "$dir"/{work,root,docker,containers,containerd,kubelet} "$disk"/etc/{ssh,containers,sudoers.d,systemd/system}
	mkdir -p "$disk/etc/ssh/sshd_config.d" "$disk/etc/ssh/keys"
	echo 'AuthorizedKeysFile /etc/ssh/keys/%u' >"$disk/etc/ssh/sshd_config.d/lab.conf"
	for user in root admin guest; do install -m644 "$LAB_RUN/id.pub" "$disk/etc/ssh/keys/$user"; done
	install -m440 <(echo 'admin ALL=(ALL) NOPASSWD: ALL') "$disk/etc/sudoers.d/admin"
	echo "$name" >"$disk/etc/hostname"
	printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$name" >"$disk/etc/hosts"
	echo 'nameserver 127.0.0.1' >"$disk/etc/resolv.conf"
	tr -d - </proc/sys/kernel/random/uuid >"$disk/etc/machine-id"
	ssh-keygen -q -t ed25519 -N '' -f "$disk/etc/ssh/ssh_host_ed25519_key"
	echo "$address $(cut -d' ' -f1,2 "$disk/etc/ssh/ssh_host_ed25519_key.pub")" >"$dir/known_hosts"
	printf 'Host %s\n HostName %s\n UserKnownHostsFile %s\n' "$name" "$address" "$dir/known_hosts" >"$dir/ssh_config"
	# The hosts' cgroups have no controllers, and root here may not raise limits, which crun insists on.
	cat >"$disk/etc/containers/containers.conf" <<-END
		[containers]
		pids_limit = 0
		default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
		[engine]
		runtime = "runc"
	END
	# These would act on the real machine's kernel or console, or only slow the boot.
	local masked=(systemd-{sysctl,binfmt,modules-load,pstore,random-seed}.service {console-getty,getty-static,getty@tty1}.service
		{apt-daily,apt-daily-upgrade,e2scrub_all,fstrim,podman-auto-update}.timer {e2scrub_reap,podman-auto-update,podman-restart}.service)
	[ "$engine" = docker ] || masked+=(docker.service docker.socket)
	[[ $engine = docker || $engine = containerd ]] || masked+=(containerd.service)
	[ "$engine" = podman ] || masked+=(podman.service podman.socket)
	for unit in "${masked[@]}"; do ln -s /dev/null "$disk/etc/systemd/system/$unit"; done
	if [ "$engine" = containerd ]; then
		touch "$dir/controllers"
		mkdir -p "$disk/opt/cni/bin"
		cp "$cni"/{loopback,ptp,host-local} "$disk/opt/cni/bin"
	elif [ "$engine" = none ]; then # a whiteout, so that the program is gone too
		mkdir -p "$disk/usr/bin"
		mknod "$disk/usr/bin/podman" c 0 0
	fi
}

boot() {
	local deadline=$((SECONDS + 90)) pid
	mkdir -p "$LAB_CGROUP/$name"
	rm -f "$dir/wired"
	(
		echo $BASHPID >"$LAB_CGROUP/$name/cgroup.procs"
		[ ! -e "$dir/controllers" ] || join_controllers
		exec setsid unshare --net --mount --uts --ipc --pid --cgroup --fork --kill-child "$self" first-process "$dir" "$address"
	) </dev/null >"$dir/log" 2>&1 &
	until pid=$(pgrep -P $! -f first-process); do
		[ $SECONDS -lt $deadline ] || fail "$name didn't start: $(cat "$dir/log")"
		sleep 0.02
	done
	echo "$pid" >"$dir/pid"
	ip link add "$name" type veth peer name eth0 netns "$pid"
	ip link set "$name" master lab up
	touch "$dir/wired"
	until ssh -n -F "$LAB_RUN/ssh_config" "$name" true 2>/dev/null; do
		[ $SECONDS -lt $deadline ] || fail "$name didn't boot: $(cat "$dir/log")"
		sleep 0.1
	done
	ssh -n -F "$LAB_RUN/ssh_config" "$name" timeout 90 systemctl is-system-running --wait >/dev/null ||
		fail "$name booted with failures: $(ssh -n -F "$LAB_RUN/ssh_config" "$name" systemctl --failed)"
}

# first_process is PID 1 of a host's namespaces, and becomes its systemd.
first_process() {
	local dir=$1 root=$1/root item
	until [ -e "$dir/wired" ]; do sleep 0.02; done
	ip link set lo up
	ip addr add "$2/24" dev eth0
	ip addr add "fd77::${2##*.}/64" dev eth0 nodad
	ip link set eth0 up
	ip route add default via $subnet.1
	hostname "${dir##*/}"
	mount -t overlay overlay -o "lowerdir=$base,upperdir=$dir/upper,workdir=$dir/work" "$root"
	for item in docker containers containerd kubelet; do # an overlay's upper layer can't be on an overlay
		mkdir -p "$root/var/lib/$item"
		mount --bind "$dir/$item" "$root/var/lib/$item"
	done
	mount -t proc proc "$root/proc"
	# Of the kernel's settings only net.* belong to the namespace, so only those are writable.
	mount --bind "$root/proc/sys" "$root/proc/sys"
	mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
	mount -o remount,bind,ro "$root/proc/sys"
	mount -t sysfs sysfs "$root/sys"
	mount -o remount,bind,ro "$root/sys"
	mount_cgroups "$dir/controllers" "$root/sys/fs/cgroup"
	for item in run dev; do mount -t tmpfs -o mode=755 tmpfs "$root/$item"; done
	mkdir "$root"/dev/{pts,shm,net}
	for item in null zero full random urandom tty; do cp -a "/dev/$item" "$root/dev/$item"; done
	mknod "$root/dev/net/tun" c 10 200 # for wireguard-go, where the kernel lacks WireGuard
	mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts "$root/dev/pts"
	ln -s pts/ptmx "$root/dev/ptmx"
	cd "$root"
	mkdir -p .old
	pivot_root . .old
	cd /
	hash -r
	umount --lazy /.old
	rmdir /.old
	mount --make-rshared /
	exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio env -i container=other /lib/systemd/systemd
}

mount_cgroups() {
	local unified=$2 controllers options
	if [ -e "$1" ]; then
		mount -t tmpfs -o mode=755 tmpfs "$2"
		unified+=/unified
		mkdir "$unified"
		while read -r controllers _; do
			[[ $controllers = name=* ]] && options=none,$controllers || options=$controllers
			mkdir "$2/${controllers#name=}"
			mount -t cgroup -o "$options" cgroup "$2/${controllers#name=}"
		done <"$1"
	fi
	mount -t cgroup2 cgroup2 "$unified"
}

# A shell waits in nsenter's place, which stops for good when its child is stopped, as each process is at a shutdown.
enter() {
	exec nsenter --no-fork --target "$(cat "$dir/pid")" --mount --uts --ipc --net --pid --cgroup --root --wd /bin/sh -c '"$@"; exit $?' enter "$@"
}

power_off() {
	ip link del "$name" 2>/dev/null || true
	kill_cgroup "$LAB_CGROUP/$name"
	leave_controllers "$dir/controllers"
	ip neigh flush to "$address"
}

command=${1:-}
shift || true
case $command in
prepare | with | controller) "$command" "$@" ;;
first-process) first_process "$@" ;;
up) select_host "$1"; write_disk "$2"; boot ;;
reboot) select_host "$1"; power_off; boot ;;
down) select_host "$1"; power_off; rm -rf --one-file-system "$dir" ;;
enter) select_host "$1"; enter "${@:2}" ;;
*) sed -n '2,16s/^# \?//p' "$self"; exit 2 ;;
esac
