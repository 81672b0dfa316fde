package main

// suite is a group of the lab's tests.
type suite struct {
	name string
	// files hold its tests.
	files []string
	// inputs are the files and folders whose change makes CI run it, besides its own files and sharedInputs.
	inputs []string
	// target is what make has to build first, besides the programs.
	target string
}

// everyRun has each test that no slow suite claims. CI never skips it.
var everyRun = suite{name: "main"}

// sharedInputs count for every slow suite.
var sharedInputs = []string{
	"Makefile",
	"go.mod",
	"go.sum",
	"internal/testutil/clitest",
	"internal/testutil/labtest",
	"test/lab",
	"test/suites",
}

var slowSuites = []suite{
	{
		name: "scanners",
		files: []string{
			"test/e2e/external_test.go",
			"test/e2e/scanner_agreement_test.go",
			"test/e2e/scanner_go_test.go",
			"test/e2e/scanner_images_test.go",
			"test/e2e/scanner_sbom_test.go",
		},
		inputs: []string{
			"internal/gate/policy",
			"internal/oci/layer",
			"internal/scan",
			"internal/testutil/scannertest",
		},
	},
	{
		name: "images",
		files: []string{
			"test/e2e/cosign_test.go",
			"test/e2e/runner_test.go",
			"test/gate/tools_linux_test.go",
		},
		inputs: []string{
			"examples/runner",
			"internal/build",
			"internal/gate",
			"internal/oci",
			"internal/scan/external",
			"test/gate",
		},
	},
	{
		name:  "builders",
		files: []string{"test/e2e/build_test.go"},
		inputs: []string{
			"internal/base/ignore",
			"internal/build",
			"internal/gate/pin",
			"internal/oci/saved",
			"internal/oci/upstream",
			"internal/project/builds.go",
		},
	},
	{
		name: "networks",
		files: []string{
			"test/e2e/filter_udp_test.go",
			"test/e2e/many_modules_test.go",
		},
		inputs: []string{
			"internal/fleet/mesh",
			"internal/node/engine",
			"internal/node/handlers",
			"internal/node/resource",
		},
	},
	{
		name:  "updates",
		files: []string{"test/e2e/lossless_long_test.go"},
		inputs: []string{
			"catalogue/proxy",
			"internal/node",
			"internal/testutil/traffictest",
			"test/e2e/traffic_test.go",
			"test/traffic",
		},
	},
	{
		name:  "routes",
		files: []string{"test/e2e/routes_acme_test.go", "test/e2e/routes_test.go"},
		inputs: []string{
			"catalogue/proxy",
			"internal/fleet/render",
			"test/e2e/proxy_test.go",
			"test/e2e/testdata/echo",
			"test/e2e/testdata/proxy-1.0.0",
		},
	},
	{
		name:   "moves",
		files:  []string{"test/e2e/moves_test.go"},
		inputs: []string{"internal/fleet/rollout", "internal/fleet/volumes", "internal/node/agent", "internal/node/treecopy", "internal/node/volume"},
	},
	{
		name:  "jobs",
		files: []string{"test/e2e/jobs_test.go"},
		inputs: []string{
			"internal/cli/job.go",
			"internal/fleet/inventory",
			"internal/fleet/render/jobs.go",
			"internal/node",
		},
	},
	{
		name:  "backups",
		files: []string{"test/e2e/backups_test.go", "test/e2e/backups_faults_test.go", "test/e2e/backups_catalogue_test.go"},
		inputs: []string{
			"catalogue",
			"internal/fleet/backups",
			"internal/fleet/render",
			"internal/fleet/rollout",
			"internal/node",
		},
	},
	{
		name:   "browser",
		files:  []string{"test/e2e/report_test.go"},
		inputs: []string{"internal/fleet/report", "internal/fleet/inventory"},
	},
	{
		name:   "packaging",
		files:  []string{"test/e2e/install_test.go"},
		target: "bin/dist",
		inputs: []string{
			"cmd",
			"deploy/nfpm.yaml",
			"internal/base/version",
			"internal/cli/completion.go",
			"internal/cli/version.go",
			"internal/fleet/ssh",
			"internal/project/scaffold",
			"scripts",
		},
	},
	{
		name: "operator",
		files: []string{
			"test/kube/cluster_test.go",
			"test/kube/executors_test.go",
			"test/kube/mirror_test.go",
			"test/kube/rollout_test.go",
			"test/kube/standalone_test.go",
			"test/kube/webhook_test.go",
		},
		inputs: []string{
			"api",
			"cmd/outfit-operator",
			"deploy",
			"internal/cli/cluster.go",
			"internal/cli/cluster_settings.go",
			"internal/cli/cluster_upgrade.go",
			"internal/cli/stage.go",
			"internal/gate",
			"internal/kube",
			"internal/oci",
			"internal/testutil/kubetest",
			"test/kube",
		},
	},
	{
		name:  "kubeadm",
		files: []string{"test/kube/real_test.go"},
		inputs: []string{
			"api",
			"cmd",
			"deploy",
			"internal/cli/cluster.go",
			"internal/cli/cluster_upgrade.go",
			"internal/cli/render_kubernetes.go",
			"internal/kube",
			"test/kube/hosts_test.go",
		},
	},
}
