package scan

import (
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan/program"
)

// lifetimes has, by os-release's ID, each release's last day of public security updates. Debian's LTS is free,
// and counts. Ubuntu Pro, LTSS and the like don't. RPM distributions go by major release.
var lifetimes = map[string]struct{ name, releases string }{
	"debian": {"Debian", `6:2016-02-29 7:2018-05-31 8:2020-06-30 9:2022-06-30 10:2024-06-30 11:2026-08-31 12:2028-06-30 13:2030-06-30`},
	"ubuntu": {"Ubuntu", `12.04:2017-04-28 14.04:2019-04-25 14.10:2015-07-23 15.04:2016-02-04 15.10:2016-07-28 16.04:2021-04-30
		16.10:2017-07-20 17.04:2018-01-13 17.10:2018-07-19 18.04:2023-05-31 18.10:2019-07-18 19.04:2020-01-23 19.10:2020-07-17
		20.04:2025-05-29 20.10:2021-07-22 21.04:2022-01-20 21.10:2022-07-14 22.04:2027-06-01 22.10:2023-07-20 23.04:2024-01-25
		23.10:2024-07-11 24.04:2029-05-31 24.10:2025-07-10 25.04:2026-01-15 25.10:2026-07-09 26.04:2031-05-29 26.10:2027-07-15`},
	"alpine": {"Alpine", `3.1:2016-11-01 3.2:2017-05-01 3.3:2017-11-01 3.4:2018-05-01 3.5:2018-11-01 3.6:2019-05-01 3.7:2019-11-01
		3.8:2020-05-01 3.9:2020-11-01 3.10:2021-05-01 3.11:2021-11-01 3.12:2022-05-01 3.13:2022-11-01 3.14:2023-05-01
		3.15:2023-11-01 3.16:2024-05-23 3.17:2024-11-22 3.18:2025-05-09 3.19:2025-11-01 3.20:2026-04-01 3.21:2026-11-01
		3.22:2027-05-01 3.23:2027-11-01 3.24:2028-06-01`},

	"rhel":          {"Red Hat Enterprise Linux", `5:2017-03-31 6:2020-11-30 7:2024-06-30 8:2029-05-31 9:2032-05-31 10:2035-05-31`},
	"almalinux":     {"AlmaLinux", `8:2029-05-31 9:2032-05-31 10:2035-05-31`},
	"rocky":         {"Rocky Linux", `8:2029-05-31 9:2032-05-31 10:2035-05-31`},
	"ol":            {"Oracle Linux", `5:2017-06-30 6:2021-03-31 7:2024-12-31 8:2029-07-31 9:2032-06-30 10:2035-06-30`},
	"centos":        {"CentOS", `5:2017-03-31 6:2020-11-30 7:2024-06-30 8:2024-05-31 9:2027-05-31`},
	"amzn":          {"Amazon Linux", `2018.03:2023-12-31 2:2026-06-30 2023:2029-06-30`},
	"sles":          {"SUSE Linux Enterprise", `11:2019-03-31 12:2024-10-31 15:2031-07-31`},
	"opensuse-leap": {"openSUSE Leap", `42:2019-07-01 15:2026-04-30`},
	"mariner":       {"Azure Linux", `1:2023-07-31 2:2025-07-31`},
	"mageia":        {"Mageia", `7:2021-06-30 8:2023-11-30`},
}

// lifetime reports false for a release whose end isn't known.
func (r Release) lifetime() (policy.Lifetime, bool) {
	known := lifetimes[strings.ToLower(r.ID)]
	for entry := range strings.FieldsSeq(known.releases) {
		release, lastDay, _ := strings.Cut(entry, ":")
		if day, err := time.Parse(time.DateOnly, lastDay); err == nil && program.InLine(r.Version, release) {
			return policy.Lifetime{Name: known.name + " " + release, Ends: day.AddDate(0, 0, 1)}, true
		}
	}
	return policy.Lifetime{}, false
}

// Lifetimes returns those of the image's release, and of the releases that it has copied packages' files from.
func (inv Inventory) Lifetimes() []policy.Lifetime {
	releases := []Release{inv.Release}
	for _, pkg := range inv.Installed {
		if pkg.Donated && !slices.Contains(releases, pkg.Donor) {
			releases = append(releases, pkg.Donor)
		}
	}
	var all []policy.Lifetime
	for _, release := range releases {
		if lifetime, known := release.lifetime(); known && !slices.Contains(all, lifetime) {
			all = append(all, lifetime)
		}
	}
	return all
}
