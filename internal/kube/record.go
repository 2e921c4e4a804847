package kube

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"

	"github.com/corbel-iac/corbel/internal/kube/manifest"
)

// A set's record is whatever its owner must remember beside the inventory. It
// may be sensitive, so it is kept in a Secret of the inventory's name.

const recordKey = "record"

var secrets = resource{Plural: "secrets", Kind: "Secret", Namespaced: true, apiVersion: "v1"}

// Record returns the Secret that holds the set's record.
func (s *Set) Record() Ref { return secrets.ref(s.InventoryNamespace, s.Inventory().Name) }

// ReadRecord returns the record, or nil if there is none.
func (s *Set) ReadRecord(ctx context.Context) ([]byte, error) {
	fields, err := s.Client.Get(ctx, s.Record())
	if err != nil || fields == nil {
		return nil, s.recordError(err)
	}
	return base64.StdEncoding.DecodeString(manifest.Text(fields, "data", recordKey))
}

// WriteRecord stores the record.
func (s *Set) WriteRecord(ctx context.Context, record []byte) error {
	return s.writeRecord(ctx, record, url.Values{})
}

// CheckRecord finds out whether a record could be stored, and stores none.
func (s *Set) CheckRecord(ctx context.Context) error { return s.writeRecord(ctx, nil, dryRun()) }

func (s *Set) writeRecord(ctx context.Context, record []byte, query url.Values) error {
	ref := s.Record()
	query.Set("force", "true")
	_, _, err := s.patch(ctx, Object{Ref: ref, Object: manifest.Object{Fields: manifest.Fields{
		"apiVersion": "v1", "kind": "Secret", "metadata": manifest.Fields{"name": ref.Name},
		"data": manifest.Fields{recordKey: base64.StdEncoding.EncodeToString(record)},
	}}}, query)
	return s.recordError(err)
}

// DeleteRecord deletes the record, if there is one.
func (s *Set) DeleteRecord(ctx context.Context) error {
	ref := s.Record()
	_, err := s.Client.do(ctx, request{method: http.MethodDelete, path: secrets.path(ref.Namespace, ref.Name)}, nil)
	if notFound(err) {
		return nil
	}
	return s.recordError(err)
}

func (s *Set) recordError(err error) error {
	if code := status(err).Code; code == http.StatusForbidden || code == http.StatusNotFound {
		return fmt.Errorf("the record %s: %w; set inventory_namespace to a namespace that exists and in which you may write Secrets",
			s.Record(), err)
	}
	return err
}
