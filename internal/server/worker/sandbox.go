package worker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/server/job"
)

// AlwaysPassed are the variables of the worker's environment that every tool gets.
// They say where programs and certificates are, and keep tools from reaching out.
var AlwaysPassed = []string{
	"PATH", "LANG", "LC_*", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"CORBEL_TERRAFORM", "TF_CLI_CONFIG_FILE", "CHECKPOINT_DISABLE", "AWS_EC2_METADATA_DISABLED",
	"PULUMI_SKIP_UPDATE_CHECK", "PULUMI_DISABLE_*",
}

// sandbox is the user, the environment and the folders of a worker's jobs.
type sandbox struct {
	dir     string
	program string
	env     []string
	// shared is true if there may be other machines.
	shared bool
	// user is nil if the jobs are the worker's own user's.
	user *syscall.Credential
}

// HomeOf returns a deployment's folder, in a data folder.
func HomeOf(dir, deployment string) string { return filepath.Join(dir, "deployments", deployment) }

func newSandbox(config Config) (*sandbox, error) {
	s := &sandbox{dir: config.Dir, shared: config.Store.Shared()}
	patterns := slices.Concat(AlwaysPassed, config.PassEnv)
	for _, entry := range proc.Inherited() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // one that is not valid matches nothing
			return matches
		}) {
			s.env = append(s.env, entry)
		}
	}
	var err error
	s.program, err = ownProgram()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(hideFromJobs(), os.MkdirAll(HomeOf(s.dir, ""), 0o711)); err != nil || config.RunAs == "" {
		return s, err
	}
	u, err := lookUp(config.RunAs)
	if err != nil {
		return nil, fmt.Errorf("--run-as: %w", err)
	}
	s.user = credentialOf(u)
	s.env = proc.MergeEnv(s.env, []string{"USER=" + u.Username, "LOGNAME=" + u.Username})
	if int(s.user.Uid) == os.Geteuid() {
		return nil, fmt.Errorf("--run-as %s is the user that corbel itself runs as; name another", config.RunAs)
	}
	probe := s.command(HomeOf(s.dir, ""))
	probe.Args = []string{"corbel", "version"}
	if err := probe.Run(); err != nil {
		return nil, fmt.Errorf("--run-as %s: %w. corbel must be root (or have CAP_SETUID, CAP_SETGID and CAP_CHOWN), "+
			"and that user must be able to run corbel and to pass through every folder above %s",
			config.RunAs, err, HomeOf(s.dir, ""))
	}
	return s, nil
}

func lookUp(name string) (*user.User, error) {
	if _, err := strconv.Atoi(name); err == nil {
		return user.LookupId(name)
	}
	return user.Lookup(name)
}

func credentialOf(u *user.User) *syscall.Credential {
	number := func(id string) uint32 {
		n, _ := strconv.ParseUint(id, 10, 32) // on Unix they are numbers
		return uint32(n)
	}
	c := &syscall.Credential{Uid: number(u.Uid), Gid: number(u.Gid)}
	groups, _ := u.GroupIds() // without them it has its own group alone
	for _, id := range groups {
		c.Groups = append(c.Groups, number(id))
	}
	return c
}

// home makes a deployment's folder. What is in it is the jobs' own, and the worker
// never reads or writes there. Deleting a deployment cannot reach other machines,
// so the folder goes by its key too: a later one of that name finds nothing of it.
func (s *sandbox) home(deployment, key string) (string, error) {
	dir := HomeOf(s.dir, deployment)
	if s.shared {
		dir = filepath.Join(dir, plan.Sum("home", key)[:8])
	}
	err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o711), os.MkdirAll(dir, 0o700))
	if err == nil && s.user != nil {
		err = os.Lchown(dir, int(s.user.Uid), int(s.user.Gid))
	}
	return dir, err
}

// command has a session of its own, so that the worker's Ctrl-C does not reach it.
func (s *sandbox) command(home string) *exec.Cmd {
	return &exec.Cmd{
		Path: s.program, Args: []string{"corbel", job.Command}, Dir: home,
		Env:         proc.MergeEnv([]string{"HOME=" + filepath.Join(home, job.HomeFolder)}, s.env),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Credential: s.user},
	}
}
