package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestConfigurationStaysInItsCheckout(t *testing.T) {
	t.Parallel()
	site := New(t, corbel)
	const private = "not-for-any-deployment"
	outside := filepath.Join(site.Dir, "outside.hcl")
	Check(t, os.WriteFile(outside, []byte(`vars { leak = "`+private+`" }`), 0o644))
	site.Env = append(site.Env, "SERVERS_OWN="+private)
	c, repo := site.Admin(site.Server()), site.Repo("r", nil)
	Check(t, os.Symlink(outside, filepath.Join(repo.Dir, "absolute")))
	Check(t, os.Symlink(strings.Repeat("../", 20)+outside, filepath.Join(repo.Dir, "relative")))
	c.Deploy("a", api.Settings{GitURL: repo.Dir})
	serverKey, err := secret.ParseKey(proc.Getenv(site.Env, "CORBEL_KEY"))
	Check(t, err)
	encrypted, err := secret.EncryptText([]byte(private), []string{serverKey.Recipient()})
	Check(t, err)
	stranger := filepath.Join(site.Dir, "stranger")
	Check(t, os.Rename(site.Repo("stranger", map[string]string{"main.tf": "#"}).Dir, stranger))

	input := func(expression string) string {
		return "stack \"exec\" \"x\" {\n apply = [\"true\"]\n inputs = { v = " + expression + " }\n}"
	}
	const fenced = "outside the repository"
	for text, want := range map[string]string{
		input(fmt.Sprintf(`file(%q)`, outside)):                                          fenced,
		input(fmt.Sprintf(`filebase64("//%s%s")`, strings.Repeat("../", 20), outside)):   fenced,
		input(fmt.Sprintf(`templatestring("$${file(p)}", { p = %q })`, outside)):         fenced,
		input(fmt.Sprintf(`fileexists(%q)`, outside)):                                    fenced,
		input(`fileset(".", "../*")`):                                                    fenced,
		input(`file("~/.ssh/id_ed25519")`):                                               fenced,
		input(fmt.Sprintf(`sops(%q)`, outside)):                                          fenced,
		input(`file("absolute")`):                                                        "there is no file",
		input(`file("relative")`):                                                        "there is no file",
		input(`env("SERVERS_OWN")`):                                                      "is not set",
		input(`env("CORBEL_KEY")`):                                                       "is not set",
		input(fmt.Sprintf(`decrypt(%q)`, encrypted)):                                     "is encrypted for the key",
		fmt.Sprintf(`include = [%q]`, outside):                                           fenced,
		fmt.Sprintf(`stack "terraform" "x" { source = %q }`, stranger):                   fenced,
		fmt.Sprintf(`stack "terraform" "x" { source = "git::file://%s" }`, stranger):     "no --allow-repo",
		"stack \"kubernetes\" \"x\" {\n context = \"c\"\n kubeconfig_file = \"/etc\"\n}": fenced,
	} {
		repo.Commit(map[string]string{"corbel.hcl": "project \"p\" {}\n" + text + "\n"})
		log := logOf(c.Events(c.Finish("a", plan, api.Failed).ID))
		contains(t, text, log, want)
		lacks(t, text, log, private)
	}

	own, err := secret.EncryptText([]byte(private), []string{Get[api.Deployment](c, "/deployments/a").Recipient})
	Check(t, err)
	repo.Commit(map[string]string{"corbel.hcl": "project \"p\" {}\n" + input(fmt.Sprintf(`[decrypt(%q), file("//corbel.hcl")]`, own))})
	c.Finish("a", plan, api.Succeeded)
	repo.Git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", stranger, "module")
	repo.Commit(nil)
	contains(t, "the error", c.Finish("a", plan, api.Failed).Error, "submodule", "no --allow-repo")
}

// looksAround prints its environment and its user, and says what it can read.
const looksAround = `project "p" {}
stack "exec" "x" {
  apply = ["sh", "-c", <<-END
    env; echo "uid=$(id -u)"; ls -l /proc/$$/fd | grep -c socket | sed 's/^/sockets=/'
    for file in $FILES; do cat $file >/dev/null 2>&1 && echo reads || echo "is refused"; done
  END
  ]
}`

func TestToolsEnvironment(t *testing.T) {
	t.Parallel()
	site := OnPostgres(t, corbel, "-F")
	site.Env = append(site.Env, "SERVERS_OWN=1", "SHARED_ONE=1")
	c := site.Admin(site.Server("--pass-env", "SHARED_*", "--pass-env", "CORBEL_*"))
	c.Deploy("a", api.Settings{GitURL: site.Repo("r", map[string]string{"corbel.hcl": looksAround}).Dir, Env: map[string]string{"SHORT": "on", "LONG": "long-enough-to-mask"}})
	log := logOf(c.Events(c.Finish("a", apply, api.Succeeded).ID))
	contains(t, "the environment", log, "SHARED_ONE=1", "SHORT=on", "LONG=(sensitive)", "/deployments/a/", "sockets=0")
	lacks(t, "the environment", log, "SERVERS_OWN", "CORBEL_KEY", "CORBEL_DATABASE_URL")
}

func TestRunAs(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	if os.Geteuid() != 0 {
		testenv.LeaveOut(t, "only root can become another user")
	}
	site := New(t, corbel)
	// The user must be able to reach the tool.
	tofu, err := os.ReadFile(testenv.Tool(t, "tofu"))
	Check(t, err)
	Check(t, os.WriteFile(filepath.Join(site.Dir, "tofu"), tofu, 0o755))
	site.Env = proc.MergeEnv(site.Env, []string{"CORBEL_TERRAFORM=" + filepath.Join(site.Dir, "tofu"), "TF_CLI_CONFIG_FILE"})
	server := site.Server("--run-as", "nobody")
	c := site.Admin(server)
	c.Deploy("a", api.Settings{
		GitURL: site.Repo("r", map[string]string{"corbel.hcl": looksAround + "\nstack \"terraform\" \"t\" { source = \".\" }", "main.tf": `resource "terraform_data" "x" {}`}).Dir,
		Env:    map[string]string{"FILES": fmt.Sprintf("/proc/%d/environ %s/server.db", server.Process.Pid, site.Data())},
	})
	run := c.Finish("a", apply, api.Succeeded)
	c.Expect(run, "t=applied x=applied")
	if log := logOf(c.Events(run.ID)); !strings.Contains(log, "uid=65534") || strings.Count(log, `"line":"is refused"`) != 2 {
		t.Errorf("the tool is not confined:\n%s", log)
	}
	out, _ := site.Command("server", "--run-as", "nobody", "--listen", "127.0.0.1:0", "--data", filepath.Join(site.Dir, "home", "data")).CombinedOutput()
	contains(t, "the refusal of a folder that the user cannot reach", string(out), "pass through every folder")
}

func TestNewDeploymentFindsNothingOfItsNamesake(t *testing.T) {
	t.Parallel()
	site := OnPostgres(t, corbel, "-F")
	c := site.Admin(site.Server("--no-worker"))
	site.Worker()
	repo := site.Repo("r", map[string]string{"corbel.hcl": `project "p" {}
stack "exec" "x" { apply = ["sh", "-c", "mkdir $HOME/login"] }`})
	for range 2 {
		c.Deploy("a", api.Settings{GitURL: repo.Dir})
		c.Finish("a", apply, api.Succeeded)
		c.Finish("a", destroy, api.Succeeded)
		c.Do(http.MethodDelete, "/deployments/a", nil, nil)
	}
}

func TestEnvInAnOutputIsSensitive(t *testing.T) {
	t.Parallel()
	site := New(t, corbel)
	c := site.Admin(site.Server())
	c.Deploy("a", api.Settings{Env: map[string]string{"TOKEN": "long-enough-to-mask", "AWS_REGION": "us-east-1"}, GitURL: site.Repo("r", map[string]string{
		"corbel.hcl": "project \"p\" {}\nstack \"exec\" \"x\" { apply = [\"sh\", \"x.sh\"] }",
		"x.sh":       `printf '{"arn": "arn:%s", "url": "db/%s"}' $AWS_REGION $TOKEN | tee $CORBEL_OUTPUTS`,
	}).Dir})
	log := logOf(c.Events(c.Finish("a", apply, api.Succeeded).ID))
	contains(t, "the log", log, "arn:us-east-1", "db/(sensitive)")
	contains(t, "the outputs", outputs(c, "a", ""), `x.arn="arn:us-east-1" x.url="(sensitive)"`)
	contains(t, "the revealed outputs", outputs(c, "a", "?show_sensitive=true"), `x.url="db/long-enough-to-mask"`)
}
