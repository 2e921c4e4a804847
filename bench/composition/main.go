// Command composition measures the CPU that `corbel function serve` spends on
// one call, over gRPC, with every resource observed.
//
// To measure function-pythonic beside it, start that with --insecure on a
// loopback address, and pass -peer ADDRESS -peer-pid PID.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

const script = `
class Network(BaseComposite):
    def compose(self):
        vpc = self.resources.vpc("VPC", "ec2.aws.upbound.io/v1beta1")
        vpc.spec.forProvider.region = self.spec.region
        vpc.spec.forProvider.cidrBlock = "10.0.0.0/8"
        for i in range(int(self.spec.subnets)):
            subnet = self.resources[f"subnet-{i}"]("Subnet", "ec2.aws.upbound.io/v1beta1")
            subnet.spec.forProvider.region = self.spec.region
            subnet.spec.forProvider.vpcId = vpc.status.atProvider.id
            subnet.spec.forProvider.cidrBlock = f"10.{i // 256}.{i % 256}.0/24"
            subnet.spec.forProvider.tags = {"Name": f"{self.metadata.name}-{i}", "team": "platform"}
        self.status.vpcId = vpc.status.atProvider.id
`

// observed is a managed resource as a provider leaves it.
const observed = `{"resource": {"apiVersion": "ec2.aws.upbound.io/v1beta1", "kind": "Subnet",
  "metadata": {"name": "net-NAME", "uid": "0b0e6e3c-5a4f-4b53-9d0e-7d2a1c9f1e11", "resourceVersion": "123456", "generation": 3,
    "creationTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["finalizer.managedresource.crossplane.io"], "labels": {"crossplane.io/composite": "net"},
    "annotations": {"crossplane.io/composition-resource-name": "NAME", "crossplane.io/external-name": "id-NAME"},
    "ownerReferences": [{"apiVersion": "example.org/v1", "kind": "Network", "name": "net", "controller": true, "uid": "7d2a1c9f-5a4f-4b53-9d0e-0b0e6e3c1e11"}]},
  "spec": {"deletionPolicy": "Delete", "managementPolicies": ["*"], "providerConfigRef": {"name": "default"},
    "forProvider": {"region": "eu-west-1", "vpcId": "id-vpc", "cidrBlock": "10.0.0.0/24", "tags": {"Name": "NAME", "team": "platform"}}},
  "status": {"atProvider": {"id": "id-NAME", "arn": "arn:aws:ec2:eu-west-1:123456789012:subnet/id-NAME", "ownerId": "123456789012", "mapPublicIpOnLaunch": false},
    "conditions": [{"type": "Synced", "status": "True", "reason": "ReconcileSuccess", "lastTransitionTime": "2026-01-01T00:00:00Z"},
      {"type": "Ready", "status": "True", "reason": "Available", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}}`

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func request(resources int) *fnv1.RunFunctionRequest {
	entries := []string{`"vpc": ` + strings.ReplaceAll(observed, "NAME", "vpc")}
	for i := range resources - 1 {
		name := fmt.Sprint("subnet-", i)
		entries = append(entries, strconv.Quote(name)+": "+strings.ReplaceAll(observed, "NAME", name))
	}
	var req fnv1.RunFunctionRequest
	check(protojson.Unmarshal(fmt.Appendf(nil, `{"input": {"composite": %q}, "observed": {"resources": {%s}, "composite": {"resource":
		{"apiVersion": "example.org/v1", "kind": "Network", "metadata": {"name": "net"}, "spec": {"region": "eu-west-1", "subnets": %d}}}}}`,
		script, strings.Join(entries, ","), resources-1), &req))
	return &req
}

type server struct {
	name string
	pid  int
	conn *grpc.ClientConn
}

func connect(name, address string, pid int) server {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	check(err)
	return server{name, pid, conn}
}

// cpu returns the user and system time of all the server's threads. It needs Linux.
func (s server) cpu() time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.pid))
	check(err)
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	check(errors.Join(userErr, systemErr))
	return time.Duration(user+system) * 10 * time.Millisecond
}

// measure returns the CPU of one call, having checked that the answer is whole.
func (s server) measure(resources int) time.Duration {
	ctx, req := context.Background(), request(resources)
	rsp, err := fnv1.NewFunctionRunnerServiceClient(s.conn).RunFunction(ctx, req)
	check(err)
	ready := 0
	for _, r := range rsp.GetDesired().GetResources() {
		if r.Ready == fnv1.Ready_READY_TRUE {
			ready++
		}
	}
	if ready != resources {
		log.Fatalf("%s composed %d ready resources of %d: %v", s.name, ready, resources, rsp.Results)
	}
	// The request is encoded once, so that this process does not compete for the CPU.
	encoded, err := proto.Marshal(req)
	check(err)
	var raw emptypb.Empty
	raw.ProtoReflect().SetUnknown(encoded)
	calls, before := 30_000/resources, s.cpu()
	for range calls {
		check(s.conn.Invoke(ctx, fnv1.FunctionRunnerService_RunFunction_FullMethodName, &raw, &emptypb.Empty{}))
	}
	return (s.cpu() - before) / time.Duration(calls)
}

func main() {
	peer := flag.String("peer", "", "the address of a function-pythonic")
	peerPID := flag.Int("peer-pid", 0, "its process")
	flag.Parse()
	cmd := exec.Command("corbel", "function", "serve", "--insecure", "--address", "127.0.0.1:0")
	stderr, err := cmd.StderrPipe()
	check(errors.Join(err, cmd.Start()))
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	lines := bufio.NewReader(stderr)
	first, err := lines.ReadBytes('\n')
	var serving struct{ Address string }
	check(errors.Join(err, json.Unmarshal(first, &serving)))
	go func() { _, _ = io.Copy(io.Discard, lines) }()

	servers := []server{connect("corbel", serving.Address, cmd.Process.Pid)}
	if *peer != "" {
		servers = append(servers, connect("function-pythonic", *peer, *peerPID))
	}
	const rounds = 5
	fmt.Printf("composition: the server's CPU for one call, median of %d rounds\n", rounds)
	for _, resources := range []int{50, 100, 250, 500} {
		samples := make([][]time.Duration, len(servers))
		for range rounds {
			for i, s := range servers {
				samples[i] = append(samples[i], s.measure(resources))
			}
		}
		for i, s := range servers {
			slices.Sort(samples[i])
			median := samples[i][rounds/2]
			fmt.Printf("  %-18s %3d resources  %6.2f ms  %5.1f µs each\n",
				s.name, resources, median.Seconds()*1e3, median.Seconds()*1e6/float64(resources))
		}
	}
}
