package scan

import (
	"archive/zip"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func nested(method uint16, depth int) string {
	jar := zipOf(method, pom("a"))
	for range depth {
		jar = zipOf(method, "lib/inner.jar="+jar)
	}
	return jar
}

// bomb has a member that claims to unpack to more than the limit.
func bomb() string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	imagetest.Must(archive.CreateRaw(&zip.FileHeader{Name: "inner.jar", Method: zip.Deflate, UncompressedSize64: maxUnpackedBytes + 1}))
	imagetest.Check(archive.Close())
	return out.String()
}

func TestJava(t *testing.T) {
	const a = "Maven g:a 1"
	jar, padding := zipOf(zip.Deflate, pom("a")), "padding="+strings.Repeat("x", largestInMemory)
	var longNames []string
	for i := range maxDirectoryBytes/60_000 + 1 {
		longNames = append(longNames, fmt.Sprint(strings.Repeat("x", 60_000), i))
	}
	inventoryCases{
		"a jar":                    {[][]string{{"a-1.jar=" + jar, "a.jar->a-1.jar", "._a-1.jar=attributes"}}, a, ""},
		"shaded":                   {[][]string{{"a-1.jar=" + zipOf(zip.Deflate, pom("a"), pom("b"))}}, a + ", Maven g:b 1", ""},
		"shaded into another":      {[][]string{{"c-2.0.jar=" + zipOf(zip.Deflate, pom("a"))}}, a + ", Maven c:c 2.0", ""},
		"a war in an ear":          {[][]string{{"app.EAR=" + zipOf(zip.Deflate, "app.war="+zipOf(zip.Store, "WEB-INF/lib/a-1.jar="+jar))}}, a, ""},
		"behind a start script":    {[][]string{{"app.jar=#!/bin/sh\n" + nested(zip.Store, 1)}}, a, ""},
		"unpacked":                 {[][]string{{"app/" + pom("a")}}, a, ""},
		"past memory":              {[][]string{{"app.war=" + zipOf(zip.Store, padding, "a.war="+zipOf(zip.Deflate, "a.jar="+zipOf(zip.Store, padding, pom("a"))))}}, a, ""},
		"version in a manifest":    {[][]string{{"b.jar=" + zipOf(zip.Deflate, jarManifest+"=Implementation-Vendor-Id: org.b\r\nImplementation-Version: 2.1 (x)\r\n")}}, "Maven org.b:b 2.1", ""},
		"as deep as is allowed":    {[][]string{{"app.jar=" + nested(zip.Deflate, maxNesting)}}, a, ""},
		"deeper":                   {[][]string{{"app.jar=" + nested(zip.Store, maxNesting+1)}}, "", "limit of 4 deep"},
		"a bomb":                   {[][]string{{"app.jar=" + bomb()}}, "", "limit of 4 GiB"},
		"an endless directory":     {[][]string{{"app.jar=" + zipOf(zip.Store, longNames...)}}, "", "limit of 32 MiB"},
		"cut short":                {[][]string{{"app.jar=" + jar[:len(jar)-9]}}, "", "app.jar can't be read"},
		"one damaged among many":   {[][]string{{"app.jar=" + zipOf(zip.Store, "bad.jar=garbage", "a.jar="+jar)}}, a, "bad.jar"},
		"a link to another name":   {[][]string{{"blob=" + jar, "a.jar->blob"}}, a, ""},
		"a link to something else": {[][]string{{"blob=text", "a.jar->blob"}}, "", "not read as Java archive"},
	}.check(t)
}

func TestAJarWithNoIdentityGoesByEachLikelyName(t *testing.T) {
	for file, want := range map[string]string{
		"spring-beans-5.3.17.jar=" + zipOf(zip.Store):                                                                 "org.springframework:spring-beans 5.3.17",
		"tomcat-embed-core-9.0.1.jar=" + zipOf(zip.Store, "javax/servlet/A.class="):                                   "org.apache.tomcat.embed:tomcat-embed-core 9.0.1",
		"snappy-java-1.1.8.4.jar=" + zipOf(zip.Store, "org/xerial/snappy/pool/A.class="):                              "org.xerial.snappy:snappy-java 1.1.8.4",
		"akka-http-core_2.13-10.1.0.jar=" + zipOf(zip.Store):                                                          "com.typesafe.akka:akka-http-core_2.13 10.1.0",
		"log4j-1.2-api-2.17.0.jar=" + zipOf(zip.Store, jarManifest+"=Bundle-SymbolicName: org.logging.api;a:=b"):      "org.logging:log4j-1.2-api 2.17.0",
		"core-5.6.15.Final.jar=" + zipOf(zip.Store, jarManifest+"=Automatic-Module-Name: org.hibernate.orm.core"):     "org.hibernate:core 5.6.15.Final",
		"core.jar=" + zipOf(zip.Store, jarManifest+"=Implementation-Title: spring-core\nImplementation-Version: 5.3"): "org.springframework:spring-core 5.3",
		"guava-31.1-jre.jar=" + zipOf(zip.Store):                                                                      "guava:guava 31.1-jre",
		"xalan-2.7.2.jar=" + zipOf(zip.Store, "org/apache/bcel/A.class="):                                             "xalan:xalan 2.7.2",
	} {
		got := inventoryOf(t, []string{file})
		name, version, _ := strings.Cut(want, " ")
		if pkg := got.Installed[0]; pkg.Version != version || pkg.Name != name && !slices.Contains(pkg.Guesses, name) || len(got.NotCovered) != 1 {
			t.Errorf("want %s and a note, got %+v", want, got)
		}
	}
}
