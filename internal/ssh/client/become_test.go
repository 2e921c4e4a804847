package client_test

import (
	"os"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
)

// Stand-ins for what cannot be installed here, after each one's manual. Those
// that ask accept "secret", and all run the command as the login user.
const (
	pbrunStandIn = `#!/bin/sh
[ "$1" = -u ] || exit 9
echo "Hinweis: Sitzung wird protokolliert" >/dev/tty; printf 'パスワード：' >/dev/tty; read -r p </dev/tty; echo >/dev/tty
[ "$p" = secret ] || { echo Abgelehnt >&2; exit 1; }
shift 2; exec "$@"
`
	pfexecStandIn = "#!/bin/sh\nexec \"$@\"\n"
	// sudo-rs wraps the prompt that it is given.
	sudoRSStandIn = `#!/bin/sh
[ "$1 $2 $3 $5 $7" = "-H -S -p -u --" ] || exit 9
until [ "$p" = secret ]; do printf '[sudo: %s] Password: ' "$4" >&2; read -r p || exit 1; done
shift 7; exec "$@"
`
)

func TestBecome(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		s := sshtest.Start(t, sshtest.Options{})
		target := sshtest.NewUser(t, "/bin/sh")
		work := s.Dir + "/work"
		if err := os.Mkdir(work, 0o700); err != nil || os.Chmod(work, 0o777) != nil {
			t.Fatal(err)
		}
		allow := "USER ALL=(" + target.Name + ") "
		for name, c := range map[string]struct {
			method, standIn, doas string
			sudoers               []string
			asks                  bool
		}{
			"sudo":                     {sudoers: []string{allow + "ALL"}, asks: true},
			"sudo unasked":             {sudoers: []string{allow + "NOPASSWD: ALL"}},
			"sudo requiretty":          {sudoers: []string{"Defaults:USER requiretty", allow + "ALL"}, asks: true},
			"sudo requiretty, unasked": {sudoers: []string{"Defaults:USER requiretty, !use_pty", allow + "NOPASSWD: ALL"}},
			"su":                       {method: "su", asks: true},
			"doas":                     {method: "doas", doas: "permit USER as " + target.Name, asks: true},
			"doas unasked":             {method: "doas", doas: "permit nopass USER as " + target.Name},
			"pbrun":                    {method: "pbrun", standIn: pbrunStandIn, asks: true},
			"pfexec":                   {method: "pfexec", standIn: pfexecStandIn},
			"sudo-rs":                  {standIn: sudoRSStandIn, asks: true},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				u := sshtest.NewUser(t, "/bin/sh")
				b, who := client.Become{Method: c.method, User: target.Name, Password: u.Password}, target.Name
				switch {
				case c.standIn != "":
					b.Exe, b.User, b.Password, who = write(t, s.Dir+"/"+u.Name, c.standIn, 0o755), "", "secret", u.Name
				case c.sudoers != nil:
					u.Sudoers(t, c.sudoers...)
				case c.doas != "":
					u.Doas(t, c.doas)
				default:
					b.Password = target.Password
				}
				h := s.Host(transport)
				h.User = u.Name
				conn := newClient(t, h)
				data := noise(300000)
				cmd := client.Command{Shell: `id -un >&2; printf %s "$V" >&2; cat; exit 7`, Env: map[string]string{"V": "a'\nb"}, Stdin: strings.NewReader(data), Become: &b}
				want(t, run(t, conn, cmd), result{data, who + "\na'\nb", 7})
				want(t, run(t, conn, client.Command{Shell: "cat", Become: &b}), result{})
				want(t, run(t, conn, client.Command{Shell: "test -t 1 && id -un", TTY: true, Become: &b}), result{stdout: who + "\n"})
				shared := client.Command{Shell: "id -un >&2; echo $PPID", Become: &b, Shared: true}
				want(t, run(t, conn, shared), result{run(t, conn, shared).stdout, who + "\n", 0})
				testStop(t, conn, client.Command{Become: &b, Shared: transport == client.Native}, "", work)
				want(t, run(t, conn, client.Command{Shell: "id -un", Shared: true}), result{stdout: u.Name + "\n"})

				upload := fileUpload(work+"/"+u.Name, data)
				upload.Become, upload.Owner = &b, who
				if changed, err := conn.Upload(t.Context(), upload); err != nil || !changed || fetch(t, conn, upload.Dest, &b) != data {
					t.Errorf("upload and fetch: %v, %v", changed, err)
				}

				none, wrong := b, b
				none.Password, wrong.Password = "", "not-it"
				if !c.asks {
					want(t, run(t, conn, client.Command{Shell: "id -un", Become: &none}), result{stdout: who + "\n"})
					return
				}
				_, err := conn.Run(t.Context(), client.Command{Shell: "true", Become: &none})
				wantError(t, err, client.ErrBecome, "none is set")
				if transport == client.Native || c.standIn != "" { // PAM makes each refusal take seconds
					_, err = conn.Run(t.Context(), client.Command{Shell: "true", Become: &wrong})
					wantError(t, err, client.ErrBecome, "the password is wrong")
				}
			})
		}
		_, err := newClient(t, s.Host(transport)).Run(t.Context(), client.Command{Shell: "true", Become: &client.Become{Exe: "no-such-sudo"}})
		wantError(t, err, client.ErrBecome, "no-such-sudo", "not found")
	})
}
