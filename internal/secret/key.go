package secret

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"filippo.io/age"
)

// ErrNoKey means that there is no key, and that none was to be made.
var ErrNoKey = errors.New("there is no key")

// Key is one or more age identities. The first encrypts; any of them decrypts,
// which lets an old key stay in use while a new one takes over.
type Key struct{ identities []*age.X25519Identity }

// NewKey makes a random key.
func NewKey() (*Key, error) {
	id, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	return &Key{identities: []*age.X25519Identity{id}}, nil
}

// ParseKey reads a key as Text, or age-keygen, writes it.
func ParseKey(text string) (*Key, error) {
	key := &Key{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsSeq(line) {
			id, err := age.ParseX25519Identity(word)
			if err != nil {
				return nil, errors.New("not an age key, which starts with AGE-SECRET-KEY-1; `corbel secret keygen` makes one")
			}
			key.identities = append(key.identities, id)
		}
	}
	if len(key.identities) == 0 {
		return nil, errors.New("holds no key; `corbel secret keygen` makes one")
	}
	return key, nil
}

// Recipient is the key's public half, which also serves as its fingerprint.
func (k *Key) Recipient() string { return k.identities[0].Recipient().String() }

// Text is the key as a key file holds it.
func (k *Key) Text() string {
	text := "# public key: " + k.Recipient() + "\n"
	for _, id := range k.identities {
		text += id.String() + "\n"
	}
	return text
}

// Encrypt returns an age file that this key opens.
func (k *Key) Encrypt(plain []byte) ([]byte, error) {
	return encrypt(plain, k.identities[0].Recipient())
}

func encrypt(plain []byte, to ...age.Recipient) ([]byte, error) {
	var buf bytes.Buffer
	w, err := age.Encrypt(&buf, to...)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return buf.Bytes(), err
}

// ErrWrongKey means that the data was encrypted for another key.
var ErrWrongKey = errors.New("the data was encrypted for another key")

// Decrypt opens an age file.
func (k *Key) Decrypt(sealed []byte) ([]byte, error) {
	ids := make([]age.Identity, len(k.identities))
	for i, id := range k.identities {
		ids[i] = id
	}
	r, err := age.Decrypt(bytes.NewReader(sealed), ids...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, ErrWrongKey
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// Keyring finds the user's key when it is first needed.
type Keyring struct {
	// Text is the value of CORBEL_KEY. If set, File is not used.
	Text string
	// File is where the key is kept, and made if need be.
	File string

	mu  sync.Mutex
	key *Key
}

// UserKeyring is CORBEL_KEY, else the key in the user's configuration folder.
func UserKeyring() *Keyring {
	ring := &Keyring{Text: os.Getenv("CORBEL_KEY")}
	if dir, err := os.UserConfigDir(); err == nil {
		ring.File = filepath.Join(dir, "corbel", "key.txt")
	}
	return ring
}

// Get returns the key, or ErrNoKey.
func (r *Keyring) Get() (*Key, error) { return r.load(false) }

// GetOrMake returns the key, making one on first use.
func (r *Keyring) GetOrMake() (*Key, error) { return r.load(true) }

func (r *Keyring) load(create bool) (*Key, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.key != nil {
		return r.key, nil
	}
	text := r.Text
	if text == "" {
		data, err := os.ReadFile(r.File)
		if errors.Is(err, fs.ErrNotExist) {
			if !create {
				return nil, ErrNoKey
			}
			err = r.make()
			if err == nil {
				data, err = os.ReadFile(r.File)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("cannot keep a key in the user's configuration folder (%w); set CORBEL_KEY to one from `corbel secret keygen`", err)
		}
		text = string(data)
	}
	key, err := ParseKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.origin(), err)
	}
	r.key = key
	return key, nil
}

// make links a finished file into place, so that of two first runs at once both
// end up with the same key.
func (r *Keyring) make() error {
	if r.File == "" {
		return errors.New("HOME is not set")
	}
	key, err := NewKey()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(r.File), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(r.File), "key-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(key.Text())
	err = errors.Join(err, f.Sync(), f.Close())
	if err != nil {
		return err
	}
	if err := os.Link(f.Name(), r.File); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (r *Keyring) origin() string {
	if r.Text != "" {
		return "CORBEL_KEY"
	}
	return r.File
}

// Open decrypts what was encrypted for the public keys wanted. If the user has
// none of them, the error says which; what names the data in it.
func (r *Keyring) Open(sealed []byte, what string, wanted ...string) ([]byte, error) {
	need := fmt.Sprintf("%s is encrypted for the key %s", what, strings.Join(wanted, " or "))
	key, err := r.Get()
	if errors.Is(err, ErrNoKey) {
		return nil, fmt.Errorf("%s, and %w here: set CORBEL_KEY to its secret half", need, err)
	}
	if err != nil {
		return nil, err
	}
	plain, err := key.Decrypt(sealed)
	if errors.Is(err, ErrWrongKey) {
		return nil, fmt.Errorf("%s, but yours (from %s) is %s: set CORBEL_KEY to the one that it wants",
			need, r.origin(), key.Recipient())
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", what, err)
	}
	return plain, nil
}
