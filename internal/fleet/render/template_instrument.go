package render

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"text/template/parse"
)

// The functions that instrument adds calls to. A template can't call them itself, since it is parsed without them.
const (
	// textFunction fills a stretch of a template's own text.
	textFunction    = "outfitText"
	enterFunction   = "outfitEnter"
	leaveFunction   = "outfitLeave"
	loopFunction    = "outfitLoop"
	compareFunction = "outfitCompare"
	plainFunction   = "outfitPlain"
)

var (
	// inspectors are the built-in functions that look into a text. They can't be wrapped, so their operands are.
	inspectors = []string{"eq", "ne", "lt", "le", "gt", "ge", "len", "index", "slice"}

	addedCall = regexp.MustCompile(` \| outfit(?:Compare|Plain|Loop \d+)`)
	// wrappedValue is a variable or a field in parentheses, which it gets with an added call.
	wrappedValue = regexp.MustCompile(`\(([$.][\w.]*)\)`)
)

// withoutAddedCalls has a message quote the template as it was written.
func withoutAddedCalls(message string) string {
	if !addedCall.MatchString(message) {
		return message
	}
	return wrappedValue.ReplaceAllString(addedCall.ReplaceAllString(message, ""), "$1")
}

// instrumenter rewrites a parsed template, since text/template has no hook for counting work or for stopping.
type instrumenter struct {
	// hasSecrets means that a value may hold a secret's mark.
	hasSecrets bool
	// texts are those with placeholders. Each is turned into a call, so that only those which are reached are filled.
	texts []*parse.TextNode
}

// cost is the most that one pass through some nodes takes, apart from the turns of their loops.
type cost struct{ steps, depth int }

func (in *instrumenter) instrument(root *parse.ListNode) {
	c := in.list(root)
	enter := action(root.Pos, enterFunction, c.steps, c.depth)
	leave := action(root.Pos, leaveFunction, c.depth)
	root.Nodes = slices.Concat([]parse.Node{enter}, root.Nodes, []parse.Node{leave})
}

func (in *instrumenter) list(list *parse.ListNode) cost {
	if list == nil {
		return cost{}
	}
	total := cost{steps: 1}
	for place, node := range list.Nodes {
		own := cost{steps: 1}
		switch node := node.(type) {
		case *parse.TextNode:
			if bytes.Contains(node.Text, []byte("${")) {
				list.Nodes[place] = action(node.Pos, textFunction, len(in.texts))
				in.texts = append(in.texts, node)
			}
		case *parse.ActionNode:
			own = in.pipe(node.Pipe)
		case *parse.TemplateNode:
			own = in.pipe(node.Pipe).plus(cost{steps: callSteps})
		case *parse.IfNode:
			own = in.pipe(node.Pipe).plus(in.list(node.List)).plus(in.list(node.ElseList))
		case *parse.WithNode:
			own = in.pipe(node.Pipe).plus(in.list(node.List)).plus(in.list(node.ElseList))
		case *parse.RangeNode:
			turn := in.list(node.List)
			own = in.pipe(node.Pipe).plus(cost{callSteps, turn.depth}).plus(in.list(node.ElseList))
			node.Pipe.Cmds = append(node.Pipe.Cmds, call(node.Pos, loopFunction, turn.steps))
		}
		total = total.plus(own)
	}
	total.depth++
	return total
}

// callSteps is what starting a loop or calling a template takes.
const callSteps = 10

func (c cost) plus(other cost) cost { return cost{c.steps + other.steps, max(c.depth, other.depth)} }

func (in *instrumenter) pipe(pipe *parse.PipeNode) (total cost) {
	if pipe == nil {
		return total
	}
	var commands []*parse.CommandNode
	for _, command := range pipe.Cmds {
		for _, arg := range command.Args {
			total = total.plus(in.operand(arg))
		}
		if guards := in.guardsOf(command); len(guards) > 0 {
			guardOperands(command, guards)
			if len(commands) > 0 { // the value so far is its last operand
				commands = append(commands, guards...)
			}
		}
		commands = append(commands, command)
	}
	pipe.Cmds = commands
	total.depth++
	return total
}

func (in *instrumenter) operand(arg parse.Node) cost {
	switch arg := arg.(type) {
	case *parse.PipeNode:
		return in.pipe(arg)
	case *parse.ChainNode:
		return in.operand(arg.Node)
	case *parse.StringNode:
		return cost{steps: 1 + len(arg.Text)/bytesPerStep}
	default:
		return cost{steps: 1}
	}
}

// guardsOf returns the calls that each operand of a command must pass through.
func (in *instrumenter) guardsOf(command *parse.CommandNode) (guards []*parse.CommandNode) {
	function, isCall := command.Args[0].(*parse.IdentifierNode)
	if !isCall || !slices.Contains(inspectors, function.Ident) {
		return nil
	}
	literal := ""
	hasLiteral := slices.ContainsFunc(command.Args, func(arg parse.Node) bool {
		text, isText := arg.(*parse.StringNode)
		if isText {
			literal = text.Text
		}
		return isText
	})
	// No secret is empty, so that comparison gives the right answer.
	withEmpty := hasLiteral && literal == "" && len(command.Args) <= 3
	if in.hasSecrets && !withEmpty {
		guards = append(guards, call(command.Pos, plainFunction))
	}
	if in.hasSecrets || !hasLiteral || len(command.Args) > 3 { // otherwise the literal's length bounds the work
		guards = append(guards, call(command.Pos, compareFunction))
	}
	return guards
}

func guardOperands(command *parse.CommandNode, guards []*parse.CommandNode) {
	for place, arg := range command.Args {
		switch arg := arg.(type) {
		case *parse.PipeNode:
			arg.Cmds = append(arg.Cmds, guards...)
		case *parse.FieldNode, *parse.VariableNode, *parse.DotNode, *parse.ChainNode:
			value := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: arg.Position(), Args: []parse.Node{arg}}
			command.Args[place] = pipeOf(slices.Concat([]*parse.CommandNode{value}, guards)...)
		}
	}
}

func call(at parse.Pos, function string, numbers ...int) *parse.CommandNode {
	args := []parse.Node{parse.NewIdentifier(function).SetPos(at)}
	for _, n := range numbers {
		args = append(args, &parse.NumberNode{NodeType: parse.NodeNumber, Pos: at, IsInt: true, Int64: int64(n), Text: strconv.Itoa(n)})
	}
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: at, Args: args}
}

func pipeOf(commands ...*parse.CommandNode) *parse.PipeNode {
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: commands[0].Pos, Cmds: commands}
}

func action(at parse.Pos, function string, numbers ...int) *parse.ActionNode {
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: at, Pipe: pipeOf(call(at, function, numbers...))}
}
