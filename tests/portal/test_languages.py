import re
from pathlib import Path
from typing import get_args

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po
from jinja2 import nodes

from pombo import models, portal
from pombo.domain import causes
from pombo.domain.outcome import Outcome
from pombo.portal.languages import choose_locale
from pombo.portal.rendering import environment
from tests.portal.visitor import customer

PACKAGE = Path(portal.__file__).parent


def test_the_catalogue_has_every_string_and_no_other():
    methods, options = [("**.html", "jinja2.ext:babel_extract")], {"**.html": {"silent": "false"}}
    found = extract_from_dir(PACKAGE / "templates", methods, options)
    used = {(text if isinstance(text, str) else text[0], context) for *_, text, _, context in found}
    used |= {(sentence, None) for sentence in causes.SENTENCES.values()}
    with (PACKAGE / "locales/pt-BR.po").open("rb") as source:
        messages = [message for message in read_po(source) if message.id]
    assert {(m.id[0] if m.pluralizable else m.id, m.context) for m in messages} == used
    for message in messages:
        pair = (message.id, message.string)
        for english, translated in zip(*pair, strict=True) if message.pluralizable else [pair]:
            assert translated and not message.fuzzy
            assert re.findall("{.*?}", english) == re.findall("{.*?}", translated)
            assert set(re.findall(r"%\(\w+\)s", english)) == set(
                re.findall(r"%\(\w+\)s|%", translated)
            )


def test_no_template_has_words_outside_the_catalogue():
    env, words = environment("en"), set()
    for path in (PACKAGE / "templates").rglob("*.html"):
        text = " ".join(n.data for n in env.parse(path.read_text()).find_all(nodes.TemplateData))
        labels = re.findall(r'(?:aria-label|title|alt)="(.*?)"', text)
        words.update(re.findall(r"[A-Za-z]{2,}", " ".join([re.sub(r"<[^>]*>", "", text), *labels])))
    attributes = {"aria", "invalid", "true", "errormessage", "fault", "autofocus"}
    assert words - attributes == {"HTTP", "UTC", "ms"}


def test_every_code_has_words_and_states_have_their_agreed_labels():
    words = environment("pt-BR").get_template("words.html").module
    assert words.reasons.keys() == set(get_args(models.Reason))
    assert words.errors.keys() == set(get_args(models.AttemptError))
    assert words.causes.keys() == set(get_args(models.StateReason))
    assert words.states == {
        "awaiting_test": "Aguardando teste",
        "active": "Ativo",
        "paused": "Pausado",
        "disabled": "Desativado",
        "pending": "Aguardando entrega",
        "sending": "Enviando",
        "delivered": "Recebido pelo destino",
        "failed": "Falhou",
        "cancelled": "Cancelado",
    }


@pytest.mark.parametrize(
    ("header", "locale"),
    [("", "en"), ("PT-pt", "pt-BR"), ("fr, en;q=0.5, pt;q=0.8", "pt-BR"), ("pt;q=0, ;q=x", "en")],
)
def test_the_browsers_best_language_is_chosen(header, locale):
    assert choose_locale([None, "xx"], header) == locale


async def test_a_cause_is_in_the_readers_language_and_its_detail_stays_text(world):
    await world.account()
    await world.endpoint()
    world.sender.script(Outcome(error="connection_error", cause="proxy_refused <b>{0}%s"))
    page = f"deliveries/{(await world.deliver())['id']}"
    visitor = await customer(world, locale="pt-BR")
    assert "O proxy do remetente respondeu &lt;b&gt;{0}%s." in await visitor.text(page)
    assert "proxy answered &lt;b&gt;{0}%s." in await visitor.text(page, lang="en")


async def test_the_link_beats_the_browser_and_the_switch_beats_both(world):
    await world.account()
    visitor = await customer(world, locale="pt-BR")
    visitor.http.headers["accept-language"] = "en"
    assert "Adicionar endpoint" in await visitor.text()
    await visitor.get("help", lang="en")
    assert "Add endpoint" in await visitor.text()
