"""A webhook receiver. Run it with: WEBHOOK_SECRET=whsec_... python receiver.py runserver 9000

It is a whole project in one file. In yours, copy the view and the model `Seen`.
"""

import os
import sys

import django
from django.conf import settings
from django.core.management import execute_from_command_line
from django.db import connection, models, transaction
from django.http import HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from pombo.receiver import InvalidWebhook, verify

SECRET = os.environ["WEBHOOK_SECRET"]

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    SECRET_KEY=os.urandom(32).hex(),
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": os.environ.get("RECEIVER_DATABASE", "receiver.db"),
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    },
)
django.setup()


class Seen(models.Model):
    id = models.TextField(primary_key=True)

    class Meta:
        app_label = "receiver"


class Invoice(models.Model):
    id = models.TextField(primary_key=True)
    paid_cents = models.IntegerField(default=0)

    class Meta:
        app_label = "receiver"


@csrf_exempt  # The signature does the job of the CSRF token.
@require_POST
def receive(request):
    try:
        webhook = verify(request.body, request.headers, SECRET)
    except InvalidWebhook:
        return HttpResponse(status=400)
    if not webhook.is_test:
        # One transaction: if handling raises, the id is not kept, and the 500 brings a retry.
        with transaction.atomic():
            _, is_new = Seen.objects.get_or_create(id=webhook.id)
            if is_new:
                handle(webhook)
    return HttpResponse(status=204, headers=webhook.response_headers)


def handle(webhook):
    if webhook.type == "invoice.created":
        Invoice.objects.create(id=webhook.data["id"])
    elif webhook.type == "invoice.paid":
        # This raises if the payment came before its invoice.
        invoice = Invoice.objects.select_for_update().get(id=webhook.data["id"])
        invoice.paid_cents += webhook.data["cents"]
        invoice.save()


def invoices(request):
    return JsonResponse(dict(Invoice.objects.values_list("id", "paid_cents")))


urlpatterns = [path("webhooks", receive), path("invoices", invoices)]

if __name__ == "__main__":
    if not connection.introspection.table_names():  # A real project has migrations for this.
        with connection.schema_editor() as editor:
            editor.create_model(Seen)
            editor.create_model(Invoice)
    execute_from_command_line(sys.argv)
