package git

import (
	"net/url"
	"strings"
)

// login is how git is given the credentials of one host.
type login struct{ options, env []string }

const loginHelper = `!f() { [ "$1" != get ] || printf 'username=%s\npassword=%s\n' "$CORBEL_GIT_USER" "$CORBEL_GIT_PASSWORD"; }; f`

// signedIn, on a server, moves an HTTP URL's credentials to git's environment. Left
// in the URL they would be in its processes' arguments, which any user can read, and
// the machine's own credential helper would save them for every deployment to use.
func (c Client) signedIn(repository string) (_ Client, bare string) {
	u, err := url.Parse(repository)
	if c.Allow == nil || err != nil || u.User == nil || u.Scheme != "http" && u.Scheme != "https" {
		return c, repository
	}
	user := u.User.Username()
	password, _ := u.User.Password()
	if strings.ContainsAny(user+password, "\x00\r\n") {
		user, password = "", "" // git's protocol cannot carry them, so signing in fails
	}
	helper := "credential." + u.Scheme + "://" + u.Host + ".helper="
	c.login = login{
		[]string{"-c", helper, "-c", helper + loginHelper},
		[]string{"CORBEL_GIT_USER=" + user, "CORBEL_GIT_PASSWORD=" + password},
	}
	u.User = nil
	return c, u.String()
}
