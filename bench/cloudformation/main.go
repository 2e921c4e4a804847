// Command cloudformation times a no-change plan of 50 stacks beside loops of
// plain SDK calls, and deploys 100 stacks to a stand-in that throttles. It runs
// the corbel on PATH, and reaches nothing but loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	cfn "github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/corbel-iac/corbel/internal/engine/cloudformation/cfntest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

const (
	stacks  = 50
	rounds  = 3
	latency = 20 * time.Millisecond
)

// template has ten queues. AWS hides the value of a NoEcho parameter, so there
// only corbel's record of it, or a change set, can tell that nothing has changed.
func template(noEcho bool) string {
	text := fmt.Sprintf("Parameters:\n  Owner: {Type: String, NoEcho: %t}\nResources:\n", noEcho)
	for i := range 10 {
		text += fmt.Sprintf("  Queue%d:\n    Type: AWS::SQS::Queue\n    Properties: {QueueName: !Sub '${AWS::StackName}-${Owner}-%[1]d'}\n", i)
	}
	return text + "Outputs:\n  Url: {Value: !Ref Queue0}\n"
}

func main() {
	if err := errors.Join(noChange(false), noChange(true), throttled()); err != nil {
		log.Fatal(err)
	}
}

// project writes a project of n stacks, and returns a function that runs corbel in it.
func project(dir string, server *cfntest.Server, n int, body string) (func(args ...string) error, error) {
	config := fmt.Sprintf(`project "bench" {}
stack "cloudformation" "s" {
  for_each   = [for i in range(%d) : tostring(i)]
  template   = "t.yaml"
  parameters = { Owner = "benchmark" }
}
`, n)
	err := errors.Join(
		testenv.WriteFile(filepath.Join(dir, "corbel.hcl"), config),
		testenv.WriteFile(filepath.Join(dir, "t.yaml"), body))
	return func(args ...string) error {
		cmd := exec.Command("corbel", args...)
		cmd.Dir = dir
		cmd.Env = append(server.Env(), "HOME="+dir,
			"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("corbel %s: %w\n%s", strings.Join(args, " "), err, out)
		}
		return nil
	}, err
}

func total(server *cfntest.Server) (n int) {
	for _, count := range server.Calls() {
		n += count
	}
	return n
}

func noChange(noEcho bool) error {
	server := cfntest.Start(cfntest.Options{Latency: latency})
	defer server.Close()
	dir, err := os.MkdirTemp("", "corbel-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	corbel, err := project(dir, server, stacks, template(noEcho))
	if err == nil {
		err = corbel("apply", "--yes", "--parallel", "16")
	}
	if err != nil {
		return err
	}
	contenders := []struct {
		name  string
		run   func() error
		times []time.Duration
		calls int
	}{
		{name: "SDK loop", run: func() error { return loop(server, template(noEcho)) }},
		{name: "corbel plan", run: func() error { return corbel("plan", "--detailed-exitcode") }},
		{
			name: "corbel plan --parallel 1",
			run:  func() error { return corbel("plan", "--detailed-exitcode", "--parallel", "1") },
		},
	}
	for range rounds {
		for i := range contenders {
			c := &contenders[i]
			start := time.Now()
			before := total(server)
			if err := c.run(); err != nil {
				return err
			}
			c.times = append(c.times, time.Since(start))
			c.calls = total(server) - before
		}
	}
	fmt.Printf("No-change plan of %d stacks, NoEcho %t, %s a call, median of %d:\n", stacks, noEcho, latency, rounds)
	median := func(i int) float64 { return slices.Sorted(slices.Values(contenders[i].times))[rounds/2].Seconds() }
	for i, c := range contenders {
		fmt.Printf("  %-26s %6.2f s  %4d calls  %.2f x the loop\n", c.name, median(i), c.calls, median(i)/median(0))
	}
	return nil
}

// loop is the least that asks CloudFormation about each stack: it does not even
// wait between polls.
func loop(server *cfntest.Server, body string) error {
	ctx := context.Background()
	api := cfn.New(cfn.Options{
		Region:       "eu-west-1",
		BaseEndpoint: &server.URL,
		Credentials:  credentials.NewStaticCredentialsProvider("testing", "testing", ""),
	})
	for i := range stacks {
		name := aws.String(fmt.Sprint("bench-s-", i))
		if _, err := api.DescribeStacks(ctx, &cfn.DescribeStacksInput{StackName: name}); err != nil {
			return err
		}
		made, err := api.CreateChangeSet(ctx, &cfn.CreateChangeSetInput{
			StackName: name, ChangeSetName: name, TemplateBody: &body,
			Parameters: []types.Parameter{{ParameterKey: aws.String("Owner"), ParameterValue: aws.String("benchmark")}},
			Tags:       []types.Tag{{Key: aws.String("Artifact"), Value: aws.String("t")}},
		})
		set := &cfn.DescribeChangeSetOutput{Status: types.ChangeSetStatusCreateInProgress}
		for err == nil && set.Status == types.ChangeSetStatusCreateInProgress {
			set, err = api.DescribeChangeSet(ctx, &cfn.DescribeChangeSetInput{ChangeSetName: made.Id})
		}
		if err != nil {
			return err
		}
		if set.Status != types.ChangeSetStatusFailed {
			return fmt.Errorf("the loop finds changes in %s", *name)
		}
		if _, err := api.DeleteChangeSet(ctx, &cfn.DeleteChangeSetInput{ChangeSetName: made.Id}); err != nil {
			return err
		}
	}
	return nil
}

func throttled() error {
	const count, rate = 100, 5
	server := cfntest.Start(cfntest.Options{Rate: rate})
	defer server.Close()
	dir, err := os.MkdirTemp("", "corbel-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	corbel, err := project(dir, server, count, template(false))
	start := time.Now()
	if err == nil {
		err = corbel("apply", "--yes", "--parallel", "16")
	}
	if err != nil {
		return err
	}
	calls := server.Calls()
	answered := total(server) - calls["Throttled"]
	fmt.Printf("At %d calls a second, %d of %d stacks were created in %.0f s: %d calls answered (%d s at that rate) and %d throttled.\n",
		rate, calls["CreateStack"], count, time.Since(start).Seconds(), answered, answered/rate, calls["Throttled"])
	return nil
}
