// Package client drives a tfleet server with go-tfe. The system test `go_client` starts the server.
package client

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	tfe "github.com/hashicorp/go-tfe"
)

const organization = "default"

var (
	ctx    = context.Background()
	client = must(tfe.NewClient(&tfe.Config{Address: os.Getenv("TFE_ADDRESS"), Token: os.Getenv("TFE_TOKEN")}))
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func failsWith(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func contains(t *testing.T, text []byte, part string) {
	t.Helper()
	if !strings.Contains(string(text), part) {
		t.Fatalf("%q is not in:\n%s", part, text)
	}
}

func create(name string) *tfe.Workspace {
	return must(client.Workspaces.Create(ctx, organization, tfe.WorkspaceCreateOptions{Name: &name}))
}

// await polls until the run has the status.
func await(t *testing.T, id string, status tfe.RunStatus) *tfe.Run {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		run := must(client.Runs.Read(ctx, id))
		if run.Status == status {
			return run
		}
		if run.Status == tfe.RunErrored || time.Now().After(deadline) {
			t.Fatalf("the run is %s, not %s", run.Status, status)
		}
	}
}

func TestOrganization(t *testing.T) {
	equal(t, client.RemoteAPIVersion(), "2.6")
	equal(t, must(client.Users.ReadCurrent(ctx)).Username, "admin")
	equal(t, must(client.Organizations.List(ctx, nil)).Items[0].Name, organization)
	equal(t, must(client.Organizations.Read(ctx, organization)).Name, organization)
	equal(t, must(client.Organizations.ReadEntitlements(ctx, organization)).Operations, true)
	equal(t, must(client.Organizations.ReadCapacity(ctx, organization)).Pending, 0)
	equal(t, len(must(client.Organizations.ReadRunQueue(ctx, organization, tfe.ReadRunQueueOptions{})).Items), 0)
	_, err := client.Teams.List(ctx, organization, nil)
	contains(t, []byte(err.Error()), "tfleet does not serve")
}

func TestWorkspaces(t *testing.T) {
	project := must(client.Projects.Create(ctx, organization, tfe.ProjectCreateOptions{Name: "Core Network"}))
	for _, name := range []string{"net-a", "net-b", "net-c"} {
		options := tfe.WorkspaceCreateOptions{Name: &name, Project: project, Tags: []*tfe.Tag{{Name: "net"}}}
		must(client.Workspaces.Create(ctx, organization, options))
	}
	second := tfe.ListOptions{PageSize: 2, PageNumber: 2}
	page := must(client.Workspaces.List(ctx, organization, &tfe.WorkspaceListOptions{ListOptions: second, Tags: "net", ProjectID: project.ID}))
	equal(t, []any{page.TotalCount, page.NextPage, page.Items[0].Name}, []any{3, 0, "net-c"})
	equal(t, must(client.Projects.List(ctx, organization, &tfe.ProjectListOptions{Name: project.Name})).Items[0].ID, project.ID)

	id := page.Items[0].ID
	check(client.Workspaces.AddTags(ctx, id, tfe.WorkspaceAddTagsOptions{Tags: []*tfe.Tag{{Name: "eu"}}}))
	check(client.Workspaces.RemoveTags(ctx, id, tfe.WorkspaceRemoveTagsOptions{Tags: []*tfe.Tag{{Name: "net"}}}))
	equal(t, must(client.Workspaces.ListTags(ctx, id, nil)).Items[0].Name, "eu")
	pairs := []*tfe.TagBinding{{Key: "tier", Value: "gold"}}
	must(client.Workspaces.AddTagBindings(ctx, id, tfe.WorkspaceAddTagBindingsOptions{TagBindings: pairs}))
	equal(t, must(client.Workspaces.ListTagBindings(ctx, id))[1].Value, "gold")
	equal(t, must(client.Workspaces.List(ctx, organization, &tfe.WorkspaceListOptions{TagBindings: pairs})).TotalCount, 1)

	update := tfe.WorkspaceUpdateOptions{ExecutionMode: tfe.String("local"), WorkingDirectory: tfe.String("envs/c")}
	must(client.Workspaces.Update(ctx, organization, "net-c", update))
	read := must(client.Workspaces.ReadByID(ctx, id))
	equal(t, []string{read.ExecutionMode, read.WorkingDirectory}, []string{"local", "envs/c"})
	equal(t, len(must(client.Variables.List(ctx, id, nil)).Items), 0)
	equal(t, len(must(client.Variables.ListAll(ctx, id, nil)).Items), 0)

	check(client.Workspaces.SafeDeleteByID(ctx, id))
	check(client.Workspaces.Delete(ctx, organization, "net-b"))
	_, err := client.Workspaces.Read(ctx, organization, "net-c")
	failsWith(t, err, tfe.ErrResourceNotFound)
}

func TestStates(t *testing.T) {
	id := create("states").ID
	_, err := client.StateVersions.ReadCurrent(ctx, id)
	failsWith(t, err, tfe.ErrResourceNotFound)
	equal(t, must(client.Workspaces.Lock(ctx, id, tfe.WorkspaceLockOptions{})).Locked, true)
	_, err = client.Workspaces.Lock(ctx, id, tfe.WorkspaceLockOptions{})
	failsWith(t, err, tfe.ErrWorkspaceLocked)

	state := func(serial int64) ([]byte, tfe.StateVersionCreateOptions) {
		outputs := `{"key": {"value": "hush", "type": "string", "sensitive": true}}`
		raw := fmt.Appendf(nil, `{"version": 4, "lineage": "one", "serial": %d, "outputs": %s, "resources": []}`, serial, outputs)
		return raw, tfe.StateVersionCreateOptions{MD5: tfe.String(fmt.Sprintf("%x", md5.Sum(raw))), Serial: &serial}
	}
	raw, options := state(1)
	options.State = tfe.String(base64.StdEncoding.EncodeToString(raw))
	must(client.StateVersions.Create(ctx, id, options))
	raw, options = state(2)
	uploaded := must(client.StateVersions.Upload(ctx, id, tfe.StateVersionUploadOptions{StateVersionCreateOptions: options, RawState: raw}))
	equal(t, uploaded.Status, tfe.StateVersionFinalized)
	equal(t, must(client.Workspaces.Unlock(ctx, id)).Locked, false)
	must(client.Workspaces.Lock(ctx, id, tfe.WorkspaceLockOptions{}))
	equal(t, must(client.Workspaces.ForceUnlock(ctx, id)).Locked, false)

	equal(t, must(client.StateVersions.Download(ctx, must(client.StateVersions.ReadCurrent(ctx, id)).DownloadURL)), raw)
	all := must(client.StateVersions.List(ctx, &tfe.StateVersionListOptions{Organization: organization, Workspace: "states"})).Items
	equal(t, must(client.StateVersions.Read(ctx, all[1].ID)).Serial, 1)

	// These are the calls of the data source `tfe_outputs`.
	include := &tfe.WorkspaceReadOptions{Include: []tfe.WSIncludeOpt{tfe.WSOutputs}}
	output := must(client.Workspaces.ReadWithOptions(ctx, organization, "states", include)).Outputs[0]
	equal(t, []any{output.Name, output.Sensitive, output.Value}, []any{"key", true, nil})
	equal(t, must(client.StateVersionOutputs.Read(ctx, output.ID)).Value, "hush")
	equal(t, must(client.StateVersionOutputs.ReadCurrent(ctx, id)).Items[0].ID, output.ID)
}

func TestRuns(t *testing.T) {
	workspace, dir := create("runs"), t.TempDir()
	root := "variable \"wait\" {}\nresource \"terraform_data\" \"it\" {\n triggers_replace = var.wait\n" +
		" provisioner \"local-exec\" { command = \"sleep ${var.wait}\" }\n}\n"
	check(os.WriteFile(filepath.Join(dir, "main.tf"), []byte(root), 0o644))
	files := must(client.ConfigurationVersions.Create(ctx, workspace.ID, tfe.ConfigurationVersionCreateOptions{AutoQueueRuns: tfe.Bool(false)}))
	check(client.ConfigurationVersions.Upload(ctx, files.UploadURL, dir))
	equal(t, must(client.ConfigurationVersions.Read(ctx, files.ID)).Status, tfe.ConfigurationUploaded)
	plan := func(wait string) *tfe.Run {
		variables := []*tfe.RunVariable{{Key: "wait", Value: wait}}
		run := must(client.Runs.Create(ctx, tfe.RunCreateOptions{Workspace: workspace, ConfigurationVersion: files, Variables: variables}))
		return await(t, run.ID, tfe.RunPlanned)
	}

	run := plan("0")
	equal(t, must(client.Plans.Read(ctx, run.Plan.ID)).ResourceAdditions, 1)
	contains(t, must(io.ReadAll(must(client.Plans.Logs(ctx, run.Plan.ID)))), "1 to add")
	contains(t, must(client.Plans.ReadJSONOutput(ctx, run.Plan.ID)), "terraform_data.it")
	equal(t, len(must(client.RunEvents.List(ctx, run.ID, nil)).Items), 0)
	check(client.Runs.Apply(ctx, run.ID, tfe.RunApplyOptions{}))
	contains(t, must(io.ReadAll(must(client.Applies.Logs(ctx, run.Apply.ID)))), "1 added")
	equal(t, must(client.Applies.Read(ctx, run.Apply.ID)).Status, tfe.ApplyFinished)

	check(client.Runs.Discard(ctx, plan("1").ID, tfe.RunDiscardOptions{}))
	run = plan("600")
	check(client.Runs.Apply(ctx, run.ID, tfe.RunApplyOptions{}))
	await(t, run.ID, tfe.RunApplying)
	check(client.Runs.Cancel(ctx, run.ID, tfe.RunCancelOptions{}))
	await(t, run.ID, tfe.RunCanceled)

	var statuses []tfe.RunStatus
	for _, run := range must(client.Runs.List(ctx, workspace.ID, nil)).Items {
		statuses = append(statuses, run.Status)
	}
	equal(t, statuses, []tfe.RunStatus{tfe.RunCanceled, tfe.RunDiscarded, tfe.RunApplied})
}
