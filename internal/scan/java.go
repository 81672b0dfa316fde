package scan

import (
	"archive/zip"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	jarManifest = "META-INF/MANIFEST.MF"
	// A group is taken to have at most this many parts, and a jar this many possible groups.
	maxGroupParts = 5
	maxGroups     = 16
)

var (
	// In log4j-1.2-api-2.17.0 and core_2.13-10.1.0, the version is the last number of its kind.
	versionedJar  = regexp.MustCompile(`^(.+)-(\d+\.\d.*)$|^(.+?)[-_](\d+\.\d.*|\d+)$`)
	fileExtension = regexp.MustCompile(`\.[A-Za-z]{3}$`)
	groupName     = regexp.MustCompile(`^[a-z][\w.-]{0,200}$`)

	// knownGroups are well-used projects that publish no pom.properties, by how their
	// artifacts' names begin. The first match counts.
	knownGroups = [][2]string{
		{"spring-boot", "org.springframework.boot"},
		{"spring-security-oauth-", "org.springframework.security.oauth"},
		{"spring-security-", "org.springframework.security"},
		{"spring-data-", "org.springframework.data"},
		{"spring-cloud-", "org.springframework.cloud"},
		{"spring-", "org.springframework"},
		{"tomcat-embed-", "org.apache.tomcat.embed"},
		{"tomcat-", "org.apache.tomcat"},
		{"kotlin-", "org.jetbrains.kotlin"},
		{"kafka", "org.apache.kafka"},
		{"lucene-", "org.apache.lucene"},
		{"okhttp", "com.squareup.okhttp3"},
		{"okio", "com.squareup.okio"},
		{"grpc-", "io.grpc"},
		{"akka-", "com.typesafe.akka"},
		{"protobuf-", "com.google.protobuf"},
		{"xercesImpl", "xerces"},
		{"h2-", "com.h2database"},
	}
)

// identifyJar names a jar that none of its pom.properties describes, as Gradle and Ant build
// them. Its group is a guess, so it is looked up under every likely one: a wrong group with
// the right artifact names no package at all.
func (x *indexer) identifyJar(content *Content, name string, archive *zip.Reader, described []Package) error {
	artifact := fileExtension.ReplaceAllLiteralString(path.Base(name), "")
	version := ""
	if match := versionedJar.FindStringSubmatch(artifact); match != nil {
		artifact, version = match[1]+match[3], match[2]+match[4]
	}
	isThisJar := func(pkg Package) bool { return strings.HasSuffix(pkg.Name, ":"+artifact) || pkg.Version == version }
	if len(described) > 0 && (version == "" || slices.ContainsFunc(described, isThisJar)) {
		return nil
	}
	content.Omission = GuessedJar
	manifest, err := x.readJarManifest(archive)
	mayBeRenamed := version == ""
	version = cmp.Or(version, manifest["implementation-version"], manifest["bundle-version"])
	if version == "" {
		return err
	}
	groups := likelyGroups(artifact, manifest, archive)
	pkg := newPackage(KindMaven, groups[0]+":"+artifact, strings.Fields(version + " .")[0])
	for _, group := range groups[1:] {
		pkg.Guesses = append(pkg.Guesses, group+":"+artifact)
	}
	if bundle := bundleName(manifest); mayBeRenamed && groupName.MatchString(bundle) && strings.Contains(bundle, ".") {
		last := path.Ext(bundle)
		pkg.Guesses = append(pkg.Guesses, bundle+":"+last[1:], strings.TrimSuffix(bundle, last)+":"+last[1:])
	}
	for _, title := range []string{manifest["implementation-title"], manifest["bundle-name"]} {
		if mayBeRenamed && title != artifact && groupName.MatchString(title) {
			pkg.Guesses = append(pkg.Guesses, likelyGroups(title, manifest, archive)[0]+":"+title)
		}
	}
	x.add(content, pkg)
	return err
}

func (x *indexer) readJarManifest(archive *zip.Reader) (map[string]string, error) {
	i := slices.IndexFunc(archive.File, func(member *zip.File) bool { return member.Name == jarManifest })
	if i < 0 {
		return map[string]string{}, nil
	}
	x.unpackable -= int64(min(archive.File[i].UncompressedSize64, maxMetadataBytes)) //nolint:gosec // it is capped
	r, err := archive.File[i].Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return x.readFields(r, ":", "implementation-version", "bundle-version",
		"implementation-title", "bundle-name", "implementation-vendor-id", "bundle-symbolicname", "automatic-module-name")
}

// likelyGroups returns at least one, the likeliest first.
func likelyGroups(artifact string, manifest map[string]string, archive *zip.Reader) []string {
	var groups []string
	consider := func(group string) {
		if groupName.MatchString(group) && !slices.Contains(groups, group) && len(groups) < maxGroups {
			groups = append(groups, group)
		}
	}
	if i := slices.IndexFunc(knownGroups, func(known [2]string) bool { return strings.HasPrefix(artifact+"-", known[0]) }); i >= 0 {
		consider(knownGroups[i][1])
	}
	consider(manifest["implementation-vendor-id"])
	for _, dotted := range []string{bundleName(manifest), manifest["automatic-module-name"], firstJavaPackage(archive)} {
		parts := strings.SplitN(dotted, ".", maxGroupParts+1)
		for n := min(len(parts), maxGroupParts); n >= 2; n-- {
			consider(strings.Join(parts[:n], "."))
		}
	}
	if !slices.Contains(groups, artifact) {
		groups = append(groups, artifact)
	}
	return groups
}

func bundleName(manifest map[string]string) string {
	name, _, _ := strings.Cut(manifest["bundle-symbolicname"], ";")
	return name
}

func firstJavaPackage(archive *zip.Reader) string {
	for _, member := range archive.File {
		if path.Ext(member.Name) == ".class" && strings.Contains(member.Name, "/") && !strings.Contains(member.Name, "-INF/") {
			return strings.ReplaceAll(path.Dir(member.Name), "/", ".")
		}
	}
	return ""
}
