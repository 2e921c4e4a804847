package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/term"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/suggest"
	"github.com/corbel-iac/corbel/internal/value"
	"github.com/corbel-iac/corbel/internal/view"
)

func (a *app) secretCommand() *cobra.Command {
	var raw bool
	encrypt := command("encrypt", "Encrypt standard input for decrypt()",
		cobra.NoArgs, func(ctx context.Context, _ []string) error {
			return a.encryptSecret(ctx, raw)
		})
	set := command("set ADDRESS PATH", "Encrypt standard input into a stack's block, at a path such as inputs.db.password",
		cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
			return a.setSecret(ctx, args[0], args[1], raw)
		})
	for _, cmd := range []*cobra.Command{encrypt, set} {
		cmd.Flags().BoolVar(&raw, "raw", false, "keep the line end of a value that is one line")
	}
	get := command("get ADDRESS PATH", "Print a setting of a stack, decrypted", cobra.ExactArgs(2),
		func(_ context.Context, args []string) error {
			return a.getSecret(args[0], args[1])
		})
	type keyPair struct {
		Recipient string `json:"recipient"`
		Key       string `json:"key,omitempty"`
	}
	keygen := command("keygen", "Print a new key, for CORBEL_KEY, and its public half",
		cobra.NoArgs, func(context.Context, []string) error {
			key, err := secret.NewKey()
			if err == nil {
				lines := strings.Split(strings.TrimSpace(key.Text()), "\n")
				a.view.Result(keyPair{key.Recipient(), lines[len(lines)-1]}, "%s", strings.Join(lines, "\n"))
			}
			return err
		})
	recipient := command("recipient", "Print the public half of your key, for a project's recipients",
		cobra.NoArgs, func(context.Context, []string) error {
			key, err := a.keys.GetOrMake()
			if err == nil {
				a.view.Result(keyPair{Recipient: key.Recipient()}, "%s", key.Recipient())
			}
			return err
		})
	return parent("secret", "Keep secrets in git, encrypted", set, get, encrypt, keygen, recipient)
}

func (a *app) encryptSecret(ctx context.Context, raw bool) error {
	cfg, _, err := a.loadFiles()
	if errors.Is(err, config.ErrNoProject) {
		cfg, err = &config.Project{}, nil
	}
	if err != nil {
		return err
	}
	text, err := a.encryptInput(ctx, cfg.Recipients, raw)
	if err == nil {
		a.view.Result(text, "%s", text)
	}
	return err
}

// loadFiles reads the project and evaluates nothing, so that a secret can be set
// by someone who cannot decrypt the others.
func (a *app) loadFiles() (*config.Project, string, error) {
	root, here, err := config.FindRoot(".")
	if err != nil {
		return nil, "", err
	}
	cfg, diags := config.Load(root, eval.Kinds(a.engines()))
	a.sources = cfg.Sources
	if diags.HasErrors() {
		return nil, "", diags
	}
	return cfg, here, nil
}

func (a *app) encryptInput(ctx context.Context, recipients []string, raw bool) (string, error) {
	if len(recipients) == 0 {
		key, err := a.keys.GetOrMake()
		if err != nil {
			return "", err
		}
		recipients = []string{key.Recipient()}
	}
	var plain []byte
	var err error
	if tty, ok := a.stdin.(*os.File); ok && view.IsTerminal(tty) {
		a.view.Note("Type the value, which is not shown, and press Enter:")
		plain, err = term.ReadPassword(int(tty.Fd()))
	} else {
		plain, err = a.readInput(ctx, nil)
	}
	// `echo VALUE |` adds a line end that is no part of the value; a key file's is.
	if line, rest, _ := bytes.Cut(plain, []byte("\n")); !raw && len(rest) == 0 {
		plain = bytes.TrimSuffix(line, []byte("\r"))
	}
	switch {
	case err != nil:
		return "", err
	case len(plain) == 0 && !raw:
		return "", errors.New("standard input is empty; pipe the value in, or pass --raw for an empty one")
	case !utf8.Valid(plain):
		return "", errors.New("the value is not UTF-8 text; encode it first, with base64")
	}
	return secret.EncryptText(plain, recipients)
}

// parseSettingPath reads inputs.db.password, or config["aws:region"].
func parseSettingPath(text string) ([]string, error) {
	keys := strings.Split(text, ".")
	if strings.Contains(text, "[") {
		traversal, diags := hclsyntax.ParseTraversalAbs([]byte(text), "", hcl.InitialPos)
		keys = []string{""}
		if !diags.HasErrors() {
			keys[0] = traversal.RootName()
			for _, step := range traversal[1:] {
				if attr, ok := step.(hcl.TraverseAttr); ok {
					keys = append(keys, attr.Name)
				} else if index, ok := step.(hcl.TraverseIndex); ok {
					key, _ := value.Text(index.Key)
					keys = append(keys, key)
				}
			}
		}
	}
	if slices.Contains(keys, "") {
		return nil, fmt.Errorf(`%q is not a path such as inputs.db.password or inputs["a.b"]`, text)
	}
	return keys, nil
}

func (a *app) setSecret(ctx context.Context, selector, path string, raw bool) error {
	keys, err := parseSettingPath(path)
	if err != nil {
		return err
	}
	cfg, here, err := a.loadFiles()
	if err != nil {
		return err
	}
	if group, _, keyed := strings.Cut(selector, ":"); keyed {
		return fmt.Errorf("the instances of %s share one block; name that, or give each its own value in for_each with `corbel secret encrypt`", group)
	}
	blocks := make([]addr.Stack, len(cfg.Stacks))
	for i, s := range cfg.Stacks {
		blocks[i] = s.Address
	}
	stack, err := (&project{here: here}).one(blocks, selector)
	if err != nil {
		return err
	}
	text, err := a.encryptInput(ctx, cfg.Recipients, raw)
	if err != nil {
		return err
	}
	block := cfg.Stacks[slices.Index(blocks, stack)]
	file, err := cfg.SetExpression(block, &newEngines()[block.Kind].Schema().Body, keys, `decrypt("`+text+`")`)
	return a.done(err, stack, "set "+path+" in "+file)
}

func (a *app) getSecret(selector, path string) error {
	keys, err := parseSettingPath(path)
	if err != nil {
		return err
	}
	p, err := a.load()
	if err != nil {
		return err
	}
	stack, err := p.one(p.Graph.Stacks(), selector)
	if err != nil {
		return err
	}
	result, diags := p.Evaluate(p.Node(stack), nil, eval.Full)
	if diags.HasErrors() {
		return diags
	}
	settings := value.Fields(result.Stack.Settings.Value)
	for name, v := range map[string]value.Stored{"env": result.Stack.Env, "credentials": result.Stack.Credentials} {
		if !v.IsZero() {
			settings[name] = v.Value
		}
	}
	v := value.Plain(cty.ObjectVal(settings))
	for i, key := range keys {
		next, ok := settingAt(v, key)
		if !ok {
			return fmt.Errorf("%s has no setting %s.%s",
				stack, strings.Join(keys[:i+1], "."), suggest.Sentence(key, value.Keys(v)))
		}
		v = next
	}
	text, isText := value.Text(v)
	switch {
	case isText && !a.view.JSON:
		a.view.Line("%s", strings.TrimSuffix(text, "\n"))
	case !value.Known(v):
		return fmt.Errorf("%s reads another stack's output; `corbel output` prints that", path)
	default:
		a.view.Value(v)
	}
	return nil
}

// settingAt steps into a map by key, or among blocks by label.
func settingAt(v cty.Value, key string) (cty.Value, bool) {
	for _, block := range append(value.Elements(v), v) {
		if label, ok := value.Text(value.Fields(block)[engine.LabelKey]); ok && label == key {
			return block, true
		}
	}
	next, ok := value.Fields(v)[key]
	return next, ok
}
