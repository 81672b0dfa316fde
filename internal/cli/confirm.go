package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/fault"
)

// confirm asks a question about a plan that has been printed. done is what a no prevents,
// such as "applied".
func (a *app) confirm(ctx context.Context, plan, question, done string) error {
	if !isTerminal(a.stdin) {
		return fault.Invalid.Errorf("there is no terminal to ask on, so nothing was %s; pass --yes", done)
	}
	if a.json || !isTerminal(a.stdout) {
		a.tell(plan) // nobody should agree to what they haven't seen
	}
	a.tell(question + " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		a.tell("\n")
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	}
	return fmt.Errorf("nothing was %s", done)
}
