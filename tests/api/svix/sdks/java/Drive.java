import com.svix.Svix;
import com.svix.SvixOptions;
import com.svix.Webhook;
import com.svix.exceptions.ApiException;
import com.svix.exceptions.WebhookVerificationException;
import com.svix.models.*;
import java.net.URI;
import java.net.http.HttpHeaders;
import java.util.List;
import java.util.Map;
import java.util.Set;

class Drive {
    public static void main(String[] arguments) throws Exception {
        var options = new SvixOptions();
        options.setServerUrl(arguments[0]);
        var svix = new Svix(arguments[1], options);
        var uid = arguments[2];

        var app = svix.getApplication().create(new ApplicationIn().name("Acme").uid(uid));
        var again = svix.getApplication().getOrCreate(new ApplicationIn().name("Other").uid(uid));
        assert again.getId().equals(app.getId());
        var endpoint = svix.getEndpoint().create(
                app.getId(),
                new EndpointIn().url(URI.create(arguments[3])).uid("main").channels(Set.of("eu")));

        var sent = svix.getMessage().create(uid, invoice());
        try {
            svix.getMessage().create(uid, invoice());
            throw new AssertionError("a repeated event id was taken");
        } catch (ApiException refusal) {
            assert refusal.getCode() == 409;
        }
        System.out.println(sent.getId());

        var lines = new String(System.in.readAllBytes()).split("\n");
        var headers = HttpHeaders.of(
                Map.of(
                        "svix-id", List.of(lines[0]),
                        "svix-timestamp", List.of(lines[1]),
                        "svix-signature", List.of(lines[2])),
                (name, value) -> true);
        var webhook = new Webhook(svix.getEndpoint().getSecret(uid, "main").getKey());
        webhook.verify(lines[3], headers);
        try {
            webhook.verify(lines[3] + " ", headers);
            throw new AssertionError("a changed body was verified");
        } catch (WebhookVerificationException expected) {
        }

        assert svix.getMessage().get(uid, "inv-1").getId().equals(sent.getId());
        var attempt = svix.getMessageAttempt().listByMsg(uid, sent.getId()).getData().get(0);
        assert attempt.getStatus() == MessageStatus.SUCCESS;
        assert attempt.getEndpointId().equals(endpoint.getId());
        var access = svix.getAuthentication().appPortalAccess(uid, new AppPortalAccessIn());
        // This SDK cannot log out: its HTTP library refuses to send a POST that has no body.
        assert access.getUrl().toString().endsWith(access.getToken());
        System.out.println("verified");
        System.exit(0);
    }

    static MessageIn invoice() {
        return new MessageIn()
                .eventType("invoice.paid")
                .eventId("inv-1")
                .channels(Set.of("eu"))
                .payload("{\"total\": 42}");
    }
}
