package secret

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"filippo.io/age"
)

// textPrefix starts a ciphertext for decrypt(), and gives its format's version.
// The rest is the public keys, joined by commas, a colon, and an age file in base64.
const textPrefix = "corbel:v1:"

// EncryptText returns a line that the holder of any of the public keys can decrypt.
func EncryptText(plain []byte, recipients []string) (string, error) {
	to := make([]age.Recipient, len(recipients))
	for i, text := range recipients {
		r, err := age.ParseX25519Recipient(text)
		if err != nil {
			return "", fmt.Errorf("recipient %d of the project is not a public key, which starts with age1", i+1)
		}
		to[i] = r
	}
	sealed, err := encrypt(plain, to...)
	return textPrefix + strings.Join(recipients, ",") + ":" + base64.StdEncoding.EncodeToString(sealed), err
}

// DecryptText opens what EncryptText made. White space in it does not count.
func (r *Keyring) DecryptText(text string) (string, error) {
	text = strings.Join(strings.Fields(strings.TrimPrefix(text, "\ufeff")), "")
	rest, ok := strings.CutPrefix(text, textPrefix)
	if !ok && strings.HasPrefix(text, "corbel:v") {
		return "", errors.New("the value was encrypted by a newer corbel; upgrade")
	}
	recipients, encoded, found := strings.Cut(rest, ":")
	sealed, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || !found || err != nil {
		return "", errors.New("the text is not what `corbel secret encrypt` prints, or part of it is missing")
	}
	plain, err := r.Open(sealed, "the value", strings.Split(recipients, ",")...)
	return string(plain), err
}
