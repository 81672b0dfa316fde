package external

import (
	"regexp"
	"slices"
	"strings"
)

// distribution is a Linux distribution that a scanner may have advisories for.
type distribution struct {
	// ids are Trivy's and Grype's names for it.
	ids string
	// prefix and a release make its ecosystem, under OSV's family name where there is one.
	prefix string
	// parts is how many numbers of a version name a release. A rolling distribution has none.
	parts int
	// bucket, with the release, is where Trivy's database keeps its advisories.
	bucket string
	// database is where its packages are listed, which Trivy's report doesn't say.
	database string
}

const (
	dpkgDatabase = "/var/lib/dpkg/status"
	apkDatabase  = "/lib/apk/db/installed"
	rpmDatabase  = "/var/lib/rpm"
)

var distributions = []distribution{
	{"debian", "Debian:", 1, "debian", dpkgDatabase},
	{"ubuntu", "Ubuntu:", 2, "ubuntu", dpkgDatabase},
	{"echo", "Echo", 0, "echo", dpkgDatabase},
	{"alpine", "Alpine:v", 2, "alpine", apkDatabase},
	{"wolfi", "Wolfi", 0, "wolfi", apkDatabase},
	{"chainguard", "Chainguard", 0, "chainguard", apkDatabase},
	{"minimos", "MinimOS", 0, "minimos", apkDatabase},
	{"redhat", "Red Hat:", 1, redHatBucket, rpmDatabase},
	{"centos", "CentOS:", 1, redHatBucket, rpmDatabase},
	{"rocky rockylinux", "Rocky Linux:", 1, "rocky", rpmDatabase},
	{"alma almalinux", "AlmaLinux:", 1, "alma", rpmDatabase},
	{"oracle oraclelinux", "Oracle Linux:", 1, "Oracle Linux", rpmDatabase},
	{"amazon amazonlinux", "Amazon Linux:", 1, "amazon linux", rpmDatabase},
	{"azurelinux", "Azure Linux:", 2, "Azure Linux", rpmDatabase},
	{"cbl-mariner mariner", "CBL-Mariner:", 2, "CBL-Mariner", rpmDatabase},
	{"photon", "Photon OS:", 2, "Photon OS", rpmDatabase},
	{"sles", "SUSE:", 2, "SUSE Linux Enterprise", rpmDatabase},
	{"slem", "SUSE:Micro ", 2, "SUSE Linux Enterprise Micro", rpmDatabase},
	{"opensuse-leap opensuseleap", "openSUSE:Leap ", 2, "openSUSE Leap", rpmDatabase},
	{"opensuse-tumbleweed", "openSUSE:Tumbleweed", 0, "openSUSE Tumbleweed", rpmDatabase},
}

// system is an operating system as a scanner names it.
type system struct{ id, version string }

func (s system) String() string { return strings.TrimSpace(s.id + " " + s.version) }

func (s system) distribution() distribution {
	for _, d := range distributions {
		if slices.Contains(strings.Fields(d.ids), s.id) {
			return d
		}
	}
	return distribution{prefix: s.id + ":", parts: 2}
}

var leadingNumbers = regexp.MustCompile(`^\d+(\.\d+)*`)

// release is empty for a rolling distribution, and for a version such as trixie/sid.
func (s system) release() string {
	numbers := strings.Split(leadingNumbers.FindString(s.version), ".")
	return strings.Join(numbers[:min(len(numbers), s.distribution().parts)], ".")
}

func (s system) isUnnumbered() bool { return s.release() == "" && s.distribution().parts > 0 }

func (s system) ecosystem() string {
	if s.isUnnumbered() {
		return s.String() + " (no numbered release)"
	}
	return s.distribution().prefix + s.release()
}

// language is an ecosystem of packages that no distribution manages.
type language struct {
	ecosystem string
	// types are Trivy's and Grype's names for its packages.
	types string
	// bucket is how the names start under which Trivy's database keeps its advisories.
	bucket string
}

// nvd stands for an ecosystem where Grype matches by product name.
const nvd = "NVD"

var languages = []language{
	{"Go", "gobinary gomod go-module", "go"},
	{"PyPI", "python-pkg pip pipenv poetry uv pylock python", "pip"},
	{"npm", "node-pkg npm yarn pnpm bun javascript", "npm"},
	{"Maven", "jar pom gradle sbt java-archive jenkins-plugin", "maven"},
	{"crates.io", "rustbinary cargo rust-crate", "cargo"},
	{"RubyGems", "gemspec bundler gem", "rubygems"},
	{"Packagist", "composer composer-vendor php-composer", "composer"},
	{"NuGet", "nuget dotnet-core packages-props dotnet", "nuget"},
	{"Pub", "pub dart-pub", "pub"},
	{"Hex", "hex erlang-otp", "erlang"},
	{"ConanCenter", "conan", "conan"},
	{"SwiftURL", "swift", "swift"},
	{"CocoaPods", "cocoapods pod", "cocoapods"},
	{"Bitnami", "bitnami", "bitnami"},
	{"Julia", "julia", "julia"},
}

func languageOf(packageType string) language {
	for _, l := range languages {
		if slices.Contains(strings.Fields(l.types), packageType) {
			return l
		}
	}
	return language{ecosystem: packageType}
}
