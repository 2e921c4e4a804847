package pulls

import (
	"context"
	"strings"

	"github.com/corbel-iac/corbel/internal/server/forge"
	"github.com/corbel-iac/corbel/internal/server/store"
)

// leastDigits is how much of a commit a comment must name. Anyone can make a commit that starts with
// the seven digits that a forge shows.
const leastDigits = 12

// parseCommand reads a comment whose first line is `corbel plan`, with or without a commit after it.
func parseCommand(comment string) (commit string, ok bool) {
	line, _, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(comment, "\ufeff")), "\n")
	words := strings.Fields(strings.ToLower(strings.Trim(strings.TrimSpace(line), "`")))
	if len(words) < 2 || len(words) > 3 || words[0] != "corbel" || words[1] != "plan" {
		return "", false
	}
	commit = strings.Join(words[2:], "")
	return commit, strings.Trim(commit, "0123456789abcdef") == ""
}

// isAbout reports whether a comment that asks for a plan was written about a head, and not about a
// commit before it. Whoever wrote it may have read only that earlier one.
func isAbout(d *store.Delivery, head store.Head) bool {
	if named, _ := parseCommand(d.Said.Comment.Body); named != "" {
		return len(named) >= leastDigits && strings.HasPrefix(head.Commit, named)
	}
	if d.Said.Commit != "" {
		return d.Said.Commit == head.Commit
	}
	// GitHub does not say. So the head must have been seen before the comment was written, by the forge's
	// clock, which counts whole seconds; and before it was delivered, by the server's.
	return !d.Said.Comment.Created.Before(head.Seen) && d.Time.After(head.Noted)
}

// findAsk returns the latest comment among the deliveries that is to have the pull request planned,
// or nil. It gives the other comments their outcomes.
func (r *review) findAsk(ctx context.Context) (ask *store.Delivery, _ error) {
	for _, d := range r.waiting {
		if d.Said.Kind != forge.Commented {
			continue
		}
		if d.Said.Comment.ID <= r.known.LastAsk {
			ignored("This comment, or a later one, has had the pull request planned already.").give(d)
			continue
		}
		mayAsk, err := r.canWrite(ctx, d.Said.Sender)
		if err != nil {
			return nil, err
		}
		if !mayAsk {
			ignored("%s has no write access, and so cannot ask for a plan.", d.Sender).give(d)
			continue
		}
		untrusted, err := r.whyUntrusted(ctx)
		if err != nil {
			return nil, err
		}
		if untrusted != "" && !isAbout(d, r.known.Head) {
			ignored("The comment may have been about another commit than the latest; `corbel plan %s` plans that.",
				r.pull.Head).give(d)
			continue
		}
		if ask == nil || d.Said.Comment.ID > ask.Said.Comment.ID {
			ask = d
		}
	}
	return ask, nil
}

// whyUntrusted says why the pull request is planned only when someone asks, or returns "".
func (r *review) whyUntrusted(ctx context.Context) (string, error) {
	if r.pull.Fork {
		return "it comes from a fork", nil
	}
	canWrite, err := r.canWrite(ctx, r.pull.Author)
	if canWrite || err != nil {
		return "", err
	}
	return "its author has no write access", nil
}

// canWrite asks the forge about each user once in a review. The next review asks again, since
// access may have been taken away.
func (r *review) canWrite(ctx context.Context, user forge.User) (bool, error) {
	if can, asked := r.writers[user]; asked {
		return can, nil
	}
	can, err := r.forge.CanWrite(ctx, user)
	if err == nil {
		r.writers[user] = can
	}
	return can, err
}
