package osv

import (
	"testing"

	"github.com/google/osv-scalibr/semantic"
)

func TestRecordsMeetTheReleaseThatAnImageNames(t *testing.T) {
	for image, c := range map[string]struct{ same, other []string }{
		"Debian:12": {[]string{"debian:12"}, []string{"Debian:11", "Debian"}},
		"Ubuntu:22.04:LTS": {
			[]string{"Ubuntu:22.04", "Ubuntu:Pro:22.04:LTS"},
			[]string{"Ubuntu:22.10", "Ubuntu:Pro:FIPS-updates:22.04:LTS", "Ubuntu:22.04:LTS:for:NVIDIA:BlueField"},
		},
		"Red Hat:enterprise_linux:9": {
			[]string{"Red Hat:enterprise_linux:9::appstream", "Red Hat:enterprise_linux:9::baseos"},
			[]string{"Red Hat:enterprise_linux:8::baseos", "Red Hat:rhel_eus:9.2::baseos", "Red Hat:openshift:4.14::el9"},
		},
		"Red Hat:enterprise_linux:10": {[]string{"Red Hat:enterprise_linux:10.1"}, []string{"Red Hat:enterprise_linux_eus:10.0"}},
		"SUSE:Linux Enterprise Server 15 SP5": {
			[]string{"SUSE:Linux Enterprise Module for Basesystem 15 SP5", "SUSE:Linux Enterprise Module for Python 3 15 SP5", "SUSE:Linux Enterprise Server 15 SP5-LTSS"},
			[]string{"SUSE:Linux Enterprise Module for Basesystem 15 SP6", "SUSE:Linux Enterprise Server 15", "SUSE:Linux Enterprise Micro 5.5"},
		},
		"openSUSE:Leap 15.5": {[]string{"openSUSE:Leap 15.5 NonFree"}, []string{"openSUSE:Leap 15.6", "openSUSE:Tumbleweed"}},
		"Azure Linux:3":      {[]string{"Azure Linux:3.0"}, []string{"Azure Linux:2"}},
		"Maven":              {[]string{"Maven:https://repository.example"}, []string{"npm"}},
	} {
		if _, err := semantic.Parse("1", VersionOrder(image)); err != nil {
			t.Errorf("%s has no version order: %v", image, err)
		}
		key := KeyOf(image, "a")
		if again := KeyOf(key.Ecosystem, key.Name); again != key {
			t.Errorf("the key %v has the key %v", key, again)
		}
		for _, record := range c.same {
			if got := KeyOf(record, "a"); got != key {
				t.Errorf("%s gives %v, but %s gives %v", record, got, image, key)
			}
		}
		for _, record := range c.other {
			if KeyOf(record, "a") == key {
				t.Errorf("%s is taken for %s", record, image)
			}
		}
	}
}

func TestOnlyPythonNamesAreNormalised(t *testing.T) {
	for ecosystem, want := range map[string]string{"PyPI": "zope-inter-face", "npm": "Zope.Inter__face", "Go": "Zope.Inter__face"} {
		if got := KeyOf(ecosystem, "Zope.Inter__face").Name; got != want {
			t.Errorf("%s: got %s, want %s", ecosystem, got, want)
		}
	}
}
