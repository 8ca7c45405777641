"""Slips in a tenants file. Each gives an error that names its key, and quotes no API key."""

import pytest

from callgate_router.config.loading import load_config, parse_arguments, parse_config
from callgate_router.config.tenants_file import load_access
from callgate_router.core.errors import ConfigError

CONFIG = parse_config({"models": [{"model": "m"}]})
TENANT = f"tenants:\n- name: a\n  keys: [sha256:{'0' * 64}]\n  "
SLIPS = [
    (TENANT + "limits: {tokens_per_minute: 200,000}", "tokens_per_minute has a comma"),
    (TENANT + "limits: {tokens_per_minute: 1,500,000}", "tokens_per_minute has a comma"),
    (TENANT + "limits:\n    tokens_per_minute: 200,000", "limits.tokens_per_minute"),
    (TENANT + "limits: {tokens_per_minute: 200.000}", "tokens_per_minute has a dot"),
    (TENANT + "limits: {tokens_per_minute:200000}", "tokens_per_minute needs a colon"),
    (TENANT + "limits: {requests-per-minute 600}", "requests_per_minute needs a colon"),
    (TENANT + "limits: {requests_per_minute=600}", "requests_per_minute needs a colon"),
    (TENANT + "limits: {requests_per_minute}", "requests_per_minute has no value"),
    (TENANT + "limits:\n    tokens_per_minute:  # 5", "tokens_per_minute has no value"),
    (TENANT + "limits:\n  tokens_per_minute: 5", "unknown key 'tokens_per_minute'"),
    (TENANT + "limts:", "did you mean 'limits'"),
    (TENANT + "models:\n  # - m", "tenants[0].models has no value"),
    (TENANT + "\nmodels: [m]", "models"),
    ("tenants:\n# - name: a\n", "tenants has no value"),
    (TENANT + "\nmodels: []", "models"),
    ("api_keys:\n# - a\n", "api_keys has no value"),
    (TENANT + "\nadmin_keys:\n# - a\n", "admin_keys has no value"),
    (TENANT + "limits: {tokens_per_minute: 1,000,000}", "tokens_per_minute has a comma"),
    ("%YAML 1.3\n---\n" + TENANT, "%YAML"),
]


@pytest.mark.parametrize(("text", "problem"), SLIPS)
def test_a_slip_in_a_tenants_file_is_refused(text, problem):
    with pytest.raises(ConfigError) as caught:
        load_access(CONFIG, text.encode(), CONFIG.served_names)
    assert problem in str(caught.value)


@pytest.mark.parametrize(("text", "problem"), SLIPS)
def test_so_is_one_in_a_configuration(tmp_path, text, problem):
    (file := tmp_path / "callgate.yaml").write_text(text + "\nmodels: [{model: m}]\n")
    with pytest.raises(ConfigError) as caught:
        load_config(file)
    assert problem in str(caught.value)


def test_so_is_a_blank_in_the_arguments_of_a_serve_application():
    with pytest.raises(ConfigError, match="models has no value"):
        parse_arguments({"models": [{"model": "m"}], "tenants": [{"name": "a", "models": None}]})


@pytest.mark.parametrize(
    ("line", "models", "tokens"),
    [
        ("models: []", (), None),
        ("models: null", None, None),
        ("limits: {tokens_per_minute: 200_000}", None, 200_000),
        ("limits: {tokens_per_minute: 2e+05}", None, 200_000),
        ("limits:\n    # tokens_per_minute: 5", None, None),
    ],
)
def test_what_has_one_meaning_keeps_it(line, models, tokens):
    [tenant] = load_access(CONFIG, (TENANT + line).encode(), CONFIG.served_names).tenants
    assert (tenant.models, tenant.limits.tokens_per_minute) == (models, tokens)


@pytest.mark.parametrize("secret", ["sk-hush-one", "Hush4Zq9xW2"])
@pytest.mark.parametrize(
    "text",
    [
        "api_keys: KEY\napi_keys: KEY2",
        "api_keys: [KEY]\napi_keys: [KEY2]",
        "{api_keys: first, KEY}",
        "{api_keys:KEY}",
        "KEY: acme",
        "api_keys: {KEY, KEY}",
        "api_keys: {KEY: a}",
        "api_keys: *KEY",
        "api_keys: !KEY a",
        "api_keys: !!int KEY",
        "api_keys: [KEY",
        'api_keys: "KEY',
        "api_keys: KEY\x01",
        "admin_keys: KEY",
        "tenants: [{name: a, keys: [KEY]}]",
        "tenants: [{name: a, KEY}]",
        "tenants: [KEY]",
    ],
)
def test_no_error_quotes_a_key(text, secret):
    with pytest.raises(ConfigError) as caught:
        load_access(CONFIG, text.replace("KEY", secret).encode(), CONFIG.served_names)
    assert "hush" not in str(caught.value).lower()
