package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	svix "github.com/svix/svix-webhooks/go"
	"github.com/svix/svix-webhooks/go/models"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(holds bool, what string) {
	if !holds {
		panic(what)
	}
}

func main() {
	key, uid, receiver := os.Args[2], os.Args[3], os.Args[4]
	options := &svix.SvixOptions{ServerUrl: must(url.Parse(os.Args[1]))}
	client, ctx := must(svix.New(key, options)), context.Background()
	name, eventId, channels := "main", "inv-1", []string{"eu"}

	app := must(client.Application.Create(ctx, models.ApplicationIn{Name: "Acme", Uid: &uid}, nil))
	again := must(client.Application.GetOrCreate(ctx, models.ApplicationIn{Name: "Other", Uid: &uid}, nil))
	check(again.Id == app.Id, "get or create")
	endpoint := must(client.Endpoint.Create(ctx, app.Id, models.EndpointIn{
		Url: receiver, Uid: &name, Channels: channels, FilterTypes: []string{"invoice.paid"},
	}, nil))
	check(endpoint.FilterTypes[0] == "invoice.paid", "filter types")

	message := models.MessageIn{
		EventType: "invoice.paid", EventId: &eventId, Channels: channels,
		Payload: map[string]any{"total": 42},
	}
	sent := must(client.Message.Create(ctx, uid, message, nil))
	_, err := client.Message.Create(ctx, uid, message, nil)
	var refusal *svix.Error
	check(errors.As(err, &refusal) && refusal.Status() == http.StatusConflict, "repeated event id")
	fmt.Println(sent.Id)

	lines := strings.Split(string(must(io.ReadAll(os.Stdin))), "\n")
	headers := http.Header{"Svix-Id": lines[0:1], "Svix-Timestamp": lines[1:2], "Svix-Signature": lines[2:3]}
	webhook := must(svix.NewWebhook(must(client.Endpoint.GetSecret(ctx, uid, name)).Key))
	check(webhook.Verify([]byte(lines[3]), headers) == nil, "signature")
	check(webhook.Verify([]byte(lines[3]+" "), headers) != nil, "changed body")

	check(must(client.Message.Get(ctx, uid, eventId, nil)).Id == sent.Id, "lookup by event id")
	attempt := must(client.MessageAttempt.ListByMsg(ctx, uid, sent.Id, nil)).Data[0]
	check(attempt.Status == models.MESSAGESTATUS_SUCCESS && attempt.EndpointId == endpoint.Id, "attempt")
	access := must(client.Authentication.AppPortalAccess(ctx, uid, models.AppPortalAccessIn{}, nil))
	check(must(svix.New(access.Token, options)).Authentication.Logout(ctx, nil) == nil, "logout")
	fmt.Println("verified")
}
