"""What a visitor types or is shown costs no more than its length."""

import html
import json
import re

from starlette.datastructures import QueryParams

from pombo.portal.customer.forms import EndpointForm, read_values
from pombo.portal.customer.rows import find_faults
from pombo.portal.languages import choose_locale
from pombo.portal.rendering import environment


def test_values_past_the_limit_of_a_filter_are_not_read():
    assert read_values("a," * 200_000) == ["a"] * 101


def test_rows_past_the_limit_are_refused_and_few_are_shown_again():
    rows = [(f"filter_{part}", f"a{n}") for n in range(10_000) for part in ("name", "value")]
    form = EndpointForm.typed(QueryParams(rows))
    assert len(form.filter) == 200
    assert find_faults(form, EndpointForm()) == {"filter": {20: ("name", "too_many_rows")}}


def test_a_malformed_language_is_passed_over():
    assert choose_locale([], "a" * 240 + " " * 240 + "!, pt") == "pt-BR"


def test_coloured_json_keeps_its_text_and_adds_only_its_own_tags():
    value = {'</span><script a="b">&amp;': ["<b>", "'\\\"", 1.5, None]}
    shown = environment("en").from_string("{{ text|json }}").render(text=json.dumps(value))
    plain = re.sub(r'<span class="(key|string|literal)">|</span>', "", shown)
    assert "<span" in shown and "<" not in plain
    assert json.loads(html.unescape(plain)) == value
