package cloudformation

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	cfn "github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/corbel-iac/corbel/internal/clock"
	"github.com/corbel-iac/corbel/internal/engine/cloudformation/template"
	"github.com/corbel-iac/corbel/internal/plan"
)

// drift lists what CloudFormation finds changed in a stack and, since it does
// not look there by itself, in its nested stacks.
func (c *client) drift(ctx context.Context, id *string, prefix string, nests bool) (changes []plan.Change, err error) {
	result, err := c.detect(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("cannot detect drift: %w", explain(err))
	}
	in := &cfn.DescribeStackResourceDriftsInput{
		StackName: id,
		StackResourceDriftStatusFilters: []types.StackResourceDriftStatus{
			types.StackResourceDriftStatusModified, types.StackResourceDriftStatusDeleted,
		},
	}
	for pages := cfn.NewDescribeStackResourceDriftsPaginator(c.api, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain(err)
		}
		for _, d := range page.StackResourceDrifts {
			change := plan.Change{
				Address: prefix + aws.ToString(d.LogicalResourceId),
				Type:    aws.ToString(d.ResourceType),
				Action:  plan.Delete,
			}
			if d.StackResourceDriftStatus == types.StackResourceDriftStatusModified {
				change.Action = plan.Update
				change.Before = flatten(d.ExpectedProperties)
				change.After = flatten(d.ActualProperties)
			}
			changes = append(changes, change)
		}
	}
	reason := aws.ToString(result.DetectionStatusReason)
	if result.DetectionStatus == types.StackDriftDetectionStatusDetectionFailed {
		if len(changes) == 0 {
			return nil, fmt.Errorf("CloudFormation could not check all of %s for drift: %s", c.name, reason)
		}
		c.s.Warnf("There may be more drift: %s", reason)
	}
	if !nests {
		return changes, nil
	}
	resources, err := c.resources(ctx, id)
	for _, r := range resources {
		if aws.ToString(r.ResourceType) == template.StackType && r.PhysicalResourceId != nil && err == nil {
			var more []plan.Change
			more, err = c.drift(ctx, r.PhysicalResourceId, prefix+aws.ToString(r.LogicalResourceId)+"/", true)
			changes = append(changes, more...)
		}
	}
	return changes, err
}

func (c *client) detect(ctx context.Context, id *string) (*cfn.DescribeStackDriftDetectionStatusOutput, error) {
	started, err := c.api.DetectStackDrift(ctx, &cfn.DetectStackDriftInput{StackName: id})
	for poll := (poller{}); err == nil; err = clock.Sleep(ctx, poll.next()) {
		in := &cfn.DescribeStackDriftDetectionStatusInput{StackDriftDetectionId: started.StackDriftDetectionId}
		result, err := c.api.DescribeStackDriftDetectionStatus(ctx, in)
		if err != nil || result.DetectionStatus != types.StackDriftDetectionStatusDetectionInProgress {
			return result, err
		}
	}
	return nil, err
}
