package pulumi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/proc"
)

var errNoState = errors.New("the stack has no state yet")

// PullState exports the state, with its secrets encrypted unless nobody could open them.
func (Engine) PullState(ctx context.Context, s *engine.Session) ([]byte, error) {
	w, err := open(s)
	if err != nil {
		return nil, err
	}
	data, err := w.export(ctx, fmt.Sprint("--show-secrets=", w.hasServersPassphrase()))
	if err == nil && data == nil {
		err = errNoState
	}
	return data, err
}

// PushState imports a state, into a stack that it makes if need be.
func (Engine) PushState(ctx context.Context, s *engine.Session, data []byte, force bool) error {
	var pushed struct {
		Deployment *snapshot `json:"deployment"`
	}
	if json.Unmarshal(data, &pushed) != nil || pushed.Deployment == nil {
		return errors.New("the file to push is not what `corbel state pull` or `pulumi stack export` prints")
	}
	w, err := open(s)
	if err != nil {
		return err
	}
	if w.hasServersPassphrase() && pushed.Deployment.Secrets.Type == "passphrase" && !hasCiphertext(data) {
		data, err = w.forOwnPassphrase(ctx, data)
		if err != nil {
			return err
		}
	} else if there, err := w.export(ctx); err != nil {
		return err
	} else if there == nil {
		// The new stack must encrypt as the state does.
		if w.file.Salt == "" && w.file.Key == "" {
			w.file.encryption = pushed.Deployment.encryption()
		}
		if _, err := w.ensureStack(ctx); err != nil {
			return err
		}
	}
	return w.importState(ctx, data, force)
}

// hasServersPassphrase is true if a server makes the passphrase, which it shows to nobody.
func (w *workspace) hasServersPassphrase() bool {
	return w.Hosting != nil && w.file.Salt == "" && (w.passphrase != "" || w.lacksPassphrase())
}

// hasCiphertext reports whether any secret in a state is encrypted.
func hasCiphertext(state []byte) bool {
	var within func(v any) bool
	within = func(v any) bool {
		if object, ok := v.(map[string]any); ok {
			isEncrypted := object[signatureKey] == secretSignature && object["ciphertext"] != nil
			return isEncrypted || slices.ContainsFunc(slices.Collect(maps.Values(object)), within)
		}
		list, _ := v.([]any)
		return slices.ContainsFunc(list, within)
	}
	var whole any
	return json.Unmarshal(state, &whole) != nil || within(whole)
}

// forOwnPassphrase gives a state whose secrets are in clear the salt of this stack,
// which it makes if need be, so that an import encrypts them for it.
func (w *workspace) forOwnPassphrase(ctx context.Context, data []byte) ([]byte, error) {
	current, err := w.ensureStack(ctx)
	if err != nil {
		return nil, err
	}
	salt := w.file.Salt
	if current != nil {
		salt = current.encryption().Salt
	}
	// Raw fields, so that all else in the state stays just as it is.
	var state, deployment map[string]json.RawMessage
	err = json.Unmarshal(data, &state)
	err = errors.Join(err, json.Unmarshal(state["deployment"], &deployment))
	if err != nil || salt == "" {
		return data, err
	}
	quoted, _ := json.Marshal(salt) // strings always encode
	deployment["secrets_providers"] = json.RawMessage(`{"type":"passphrase","state":{"salt":` + string(quoted) + `}}`)
	state["deployment"], err = json.Marshal(deployment)
	if err != nil {
		return nil, err
	}
	return json.Marshal(state)
}

func (w *workspace) importState(ctx context.Context, data []byte, force bool) error {
	_, err := w.runInStub(ctx, data, "stack", "import", fmt.Sprint("--force=", force))
	return err
}

// Refresh has Pulumi read each resource, and store what it finds.
func (Engine) Refresh(ctx context.Context, s *engine.Session) error {
	w, err := open(s)
	if err != nil {
		return err
	}
	current, _, err := w.state(ctx)
	if err != nil {
		return err
	}
	if !current.applied() {
		return engine.ErrNotApplied
	}
	return w.runApproved(ctx, current, "refresh")
}

type importedResource struct {
	Type string `json:"type" corbel:"type"`
	Name string `json:"name" corbel:"name"`
	ID   string `json:"id" corbel:"id"`
}

// Adopt imports each resource of `imports` that is not in the state yet.
func (Engine) Adopt(ctx context.Context, s *engine.Session, ask func(string) (string, error)) error {
	var list struct {
		Resources []importedResource `json:"resources" corbel:"imports"`
	}
	if err := s.Stack.Decode(&list); err != nil {
		return err
	}
	incomplete := func(r importedResource) bool { return r.Type == "" || r.Name == "" }
	if len(list.Resources) == 0 || slices.ContainsFunc(list.Resources, incomplete) {
		return s.Stack.Errorf([]string{"imports"}, "Nothing to adopt",
			`List what exists already, each with its type and name: imports = [{ type = "aws:s3/bucket:Bucket", name = "logs", id = "my-logs" }]`)
	}
	w, err := open(s)
	if err != nil {
		return err
	}
	current, _, err := w.state(ctx)
	if err != nil {
		return err
	}
	list.Resources = slices.DeleteFunc(list.Resources, func(r importedResource) bool {
		there := current != nil && slices.ContainsFunc(current.Resources, func(have resource) bool {
			return addressOf(have.URN) == r.Type+"::"+r.Name
		})
		if there {
			s.Printf("%s::%s is in the state already", r.Type, r.Name)
		}
		return there
	})
	for i := range list.Resources {
		if r := &list.Resources[i]; r.ID == "" {
			r.ID, err = ask("The id of " + r.Type + "::" + r.Name + ":")
			if err != nil {
				return err
			}
			if r.ID == "" {
				return fmt.Errorf("no id was given for %s::%s", r.Type, r.Name)
			}
		}
	}
	if len(list.Resources) == 0 {
		return nil
	}
	data, _ := json.Marshal(list) // strings always encode
	path, err := s.WriteTemp("imports.json", data)
	if err == nil {
		current, err = w.ensureStack(ctx)
	}
	if err != nil {
		return err
	}
	return w.runApproved(ctx, current, "import", "--file="+path, "--generate-code=false", "--protect=false")
}

// Shell runs a command in a folder of links to the project's files, which has the
// stack's file as corbel would write it, with the stack and its backend selected.
func (Engine) Shell(ctx context.Context, s *engine.Session, argv []string) (proc.Command, error) {
	w, err := open(s)
	if err != nil {
		return proc.Command{}, err
	}
	current, _, err := w.state(ctx)
	if err == nil && current == nil && w.ownBackend {
		err = errors.Join(w.ensurePassphrase(), os.MkdirAll(w.backendDir, 0o700))
	}
	dir := filepath.Join(s.Dirs.Temp, "shell", filepath.Base(w.dir))
	found, readErr := os.ReadDir(w.dir)
	err = errors.Join(err, readErr, os.MkdirAll(dir, 0o700))
	if err != nil {
		return proc.Command{}, err
	}
	own := "Pulumi." + w.shortName()
	for _, entry := range found {
		if name := entry.Name(); strings.TrimSuffix(name, filepath.Ext(name)) != own {
			err = errors.Join(err, os.Symlink(filepath.Join(w.dir, name), filepath.Join(dir, name)))
		}
	}
	if err == nil && current != nil {
		var stackFile string
		stackFile, err = w.writeStackFile(ctx, current)
		if err == nil {
			err = os.Rename(stackFile, filepath.Join(dir, own+".yaml"))
		}
	}
	return proc.Command{Argv: argv, Dir: dir, Env: w.environment()}, err
}
