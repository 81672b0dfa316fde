# Runs, times and sums up the stages of .ci/run. A stage that fails doesn't stop the others.

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
started=()
in_background=()

# stage NAME COMMAND... runs a command, and keeps its output and its result.
stage() {
	started+=("$1")
	run_stage "$@" 2>&1 | tee "$logs/$1.log"
}

# background NAME COMMAND... starts a stage whose output is held back until `join`.
background() {
	started+=("$1")
	in_background+=("$1")
	echo "== $1 starts in the background"
	run_stage "$@" >"$logs/$1.log" 2>&1 &
}

# join waits for the stages in the background, and shows their output.
join() {
	local name
	wait
	for name in "${in_background[@]}"; do
		cat "$logs/$name.log"
	done
	in_background=()
}

run_stage() {
	local name=$1 began=$SECONDS result=passed
	shift
	echo "== $name"
	# On a line of its own, because bash ignores `set -e` in a command that is tested.
	(set -e; "$@") </dev/null
	[ $? = 0 ] || result=FAILED
	row "$name" $((SECONDS - began)) $result | tee "$logs/$name.result"
}

row() {
	printf '%-20s %3d:%02d  %s\n' "$1" $(($2 / 60)) $(($2 % 60)) "$3"
}

# finish repeats the output of the stages that failed, prints every stage's time, and exits.
finish() {
	local name result=passed
	join
	for name in "${started[@]}"; do
		if ! grep -qs ' passed$' "$logs/$name.result"; then
			result=FAILED
			printf '\n== The output of %s, which failed\n' "$name"
			cat "$logs/$name.log"
		fi
	done
	printf '\n== Summary\n'
	for name in "${started[@]}"; do
		cat "$logs/$name.result" 2>/dev/null || row "$name" 0 'FAILED: it was killed'
		# test/suites ends with a line for each of the lab's suites.
		sed -n 's/^suite /  &/p' "$logs/$name.log"
	done
	row total $SECONDS $result
	[ $result = passed ]
	exit
}
