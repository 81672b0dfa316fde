package clitest

import (
	"os"
	"strings"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// Block is a fenced one in a Markdown file.
type Block struct {
	Language, Heading, Text string
	Line                    int
}

// Blocks returns those of a file.
func Blocks(file string) (blocks []Block) {
	var open *Block
	heading := ""
	for i, line := range strings.SplitAfter(string(imagetest.Must(os.ReadFile(file))), "\n") {
		switch language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case isFence && open == nil:
			open = &Block{Language: language, Heading: heading, Line: i + 1}
		case isFence:
			blocks = append(blocks, *open)
			open = nil
		case open != nil:
			open.Text += line
		case strings.HasPrefix(line, "#"):
			heading = strings.Trim(line, "# \n")
		}
	}
	return blocks
}

// Scripts returns the shell blocks under a heading. It panics if there is none.
func Scripts(file, heading string) (scripts []string) {
	for _, block := range Blocks(file) {
		if block.Language == "sh" && block.Heading == heading {
			scripts = append(scripts, block.Text)
		}
	}
	if scripts == nil {
		panic(file + " has no commands under " + heading)
	}
	return scripts
}
