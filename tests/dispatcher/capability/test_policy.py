import itertools
import random

import pytest

from dispatcher import Denied, ToolPolicy
from shp_trace.core import globs
from shp_trace.core.access import Access, path_access, url_access
from shp_trace.core.errors import InputError


def verdict(policy, access):
    try:
        policy.check(access() if callable(access) else access)
    except Denied as denial:
        return denial.code
    return "allowed"


@pytest.mark.parametrize(
    ("rules", "path", "expected"),
    [
        (["Read(src/**)"], "src/a/b.py", "allowed"),
        (["Read(src/**)"], "src", "allowed"),
        (["Read(src/**)"], "src2/a", "policy_no_match"),
        (["Read(src/**)"], "src/../secret", "policy_no_match"),
        (["Read(src/*)"], "src/a/b.py", "policy_no_match"),
        (["Read(src/?.py)"], "src/a.py", "allowed"),
        (["Read(src/?.py)"], "src/ab.py", "policy_no_match"),
        (["Read(**/*.py)"], "a.py", "allowed"),
        (["Read(**/*.py)"], "../a.py", "policy_no_match"),
        ([r" read ( .\src\** ) "], "src/a", "allowed"),
        (["Read(app/[id]/(x)/**)"], "app/[id]/(x)/page", "allowed"),
        (["Read(**)", "!Read(**/.env)"], ".env", "policy_deny"),
        (["!Read(**/.env)", "Read(**)"], "a/b/.env", "policy_deny"),
        (["Read(**)", "!Read(**/*.key)"], "a\nb/c\n.key", "policy_deny"),
        (["Read(**)", "!Read(secrets)"], "secrets/key", "policy_deny"),
        (["Read(**)", "!Read(secrets/)"], "secrets/key", "policy_deny"),
        (["Read(**)", "!Read(**/secrets)"], "a/secrets/key", "policy_deny"),
        (["Read(**)", "!Read(secrets)"], "secrets.md", "allowed"),
        (["Write(**)"], "a", "policy_no_match"),
        ([], "a", "policy_no_match"),
    ],
)
def test_path_rules_match_the_resolved_path(tmp_path, rules, path, expected):
    policy = ToolPolicy(rules, base=tmp_path)
    assert verdict(policy, path_access("Read", tmp_path, path)) == expected


def test_a_star_in_the_base_folders_name_is_no_wildcard(tmp_path):
    policy = ToolPolicy(["Read(**)"], base=tmp_path / "a*")
    assert verdict(policy, path_access("Read", tmp_path, "a*/x")) == "allowed"
    assert verdict(policy, path_access("Read", tmp_path, "ab/x")) == "policy_no_match"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git diff", "allowed"),
        ("git  'diff' --staged", "allowed"),
        ("git difftool", "policy_no_match"),
        ("git", "policy_no_match"),
        ("./git diff", "policy_no_match"),
        ("X=1 git diff", "policy_no_match"),
        ("git diff --no-index", "policy_deny"),
        ('git diff "--no"-index', "policy_deny"),
        *((f"git diff {operator} x", "shell_operator") for operator in ";|&`<>\r\n"),
        ("git diff '$(x)'", "shell_operator"),
    ],
)
def test_shell_rules_match_whole_leading_words(command, expected):
    policy = ToolPolicy(["Shell(git diff)", "!Shell(git diff --no-index)"])
    assert verdict(policy, Access("Shell", command)) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://docs.example.test/guide/a?q=1#top", "allowed"),
        ("HTTPS://Docs.Example.Test.:443/guide", "allowed"),
        ("https://xn--bcher-kva.test", "allowed"),
        ("https://docs.example.test/Guide/a", "policy_no_match"),
        ("http://docs.example.test/guide/a", "policy_no_match"),
        ("https://docs.example.test:444/guide/a", "policy_no_match"),
        ("https://other.test/.example.test/guide/a", "policy_no_match"),
        ("https://docs.example.test/guide/../admin", "policy_no_match"),
        ("https://docs.example.test/guide/%2E%2e/admin", "policy_no_match"),
        ("https://docs.example.test/guide/..%2fadmin", "unresolved_path"),
        ("https://docs.example.test/guide/..;/admin", "unresolved_path"),
        ("https://docs.example.test/guide/private/a", "policy_deny"),
        ("https://docs.example.test/guide//%70rivate/a", "policy_deny"),
        ("https://docs.example.test@other.test/guide/a", "url_userinfo"),
        ("file:///guide/a", "url_scheme"),
    ],
)
def test_url_rules_see_one_spelling(url, expected):
    policy = ToolPolicy(
        [
            "Url(https://**.example.test/guide/**)",
            "!Url(https://docs.example.test/guide/private/**)",
            "Url(https://bücher.test)",
        ]
    )
    assert verdict(policy, lambda: url_access(url)) == expected


@pytest.mark.parametrize(
    ("rules", "profile", "access", "expected"),
    [
        ([], None, Access("Tool", "lookup"), "allowed"),
        ([], "Legacy", Access("Url", "https://a.test/"), "allowed"),
        ([], None, Access("Shell", "ls"), "policy_no_match"),
        (["Tool(look*)"], None, Access("Tool", "lookup"), "allowed"),
        (["Tool(look*)"], None, Access("Tool", "erase"), "policy_no_match"),
        (["Mcp(docs)"], None, Access("Mcp", "docs/search"), "allowed"),
        (["Mcp(docs)"], None, Access("Mcp", "mail/send"), "policy_no_match"),
        ([], "RestrictedUnattended", Access("Tool", "lookup"), "policy_no_match"),
        ([], "restrictedunattended", Access("Url", "https://a.test/"), "policy_no_match"),
        ([], "RestrictedUnattended", Access("Tool", "search_tools"), "allowed"),
    ],
)
def test_the_profile_says_which_kinds_are_covered(rules, profile, access, expected):
    assert verdict(ToolPolicy(rules, profile=profile), access) == expected


@pytest.mark.parametrize(
    "rule",
    ["Read", "Read()", "Bash(ls)", "Shell(a | b)", "Shell(git *)", "Shell('a)", "Url(a.test)", 7],
)
def test_one_bad_rule_rejects_the_set_and_is_named(rule):
    with pytest.raises(InputError) as error:
        ToolPolicy(["Read(**)", rule])
    assert repr(rule) in str(error.value)


def test_an_unknown_profile_is_refused():
    with pytest.raises(InputError, match="RestrictedUnattended"):
        ToolPolicy([], profile="strict")


@pytest.mark.parametrize(
    ("rule", "inside"),
    [
        ("Read(src/**)", True),
        ("Read(src/*/test_?.py)", True),
        ("Read(docs/a*.md)", True),
        ("Shell(git diff --staged)", True),
        ("Url(https://a.test/**)", True),
        ("!Write(**)", True),
        ("Read(**)", False),
        ("Read(src/../**)", False),
        ("Read(docs/**.md)", False),
        ("Read(src/keys/*)", False),
        ("Write(src/a)", False),
        ("Shell(git)", False),
    ],
)
def test_a_childs_allow_rule_must_be_provably_inside(tmp_path, rule, inside):
    rules = ["Read(src/**)", "Read(docs/*.md)", "!Read(src/keys/**)", "Shell(git diff)"]
    child = ToolPolicy([rule], base=tmp_path)
    outside = ToolPolicy(rules, base=tmp_path).first_rule_outside(child)
    assert outside == (None if inside else child.rules[0])


def test_a_pattern_that_covers_another_matches_all_that_it_does():
    chance = random.Random(3)
    pieces = ["a", "b", "/", "/", "*", "?", "**"]
    texts = {"/" + "".join(chance.choices(pieces, k=chance.randint(1, 4))) for _ in range(400)}
    patterns = [globs.parse(text) for text in sorted(texts) if "//" not in text]
    names = ["a", "b", "c", "ab", "ba"]
    paths = ["/" + "/".join(p) for n in (1, 2, 3) for p in itertools.product(names, repeat=n)]
    matched = {p: {path for path in paths if globs.matches(p, path)} for p in patterns}
    covering = [pair for pair in itertools.permutations(patterns, 2) if globs.matches(*pair)]
    assert len(covering) > 500
    for outer, inner in covering:
        assert matched[inner] <= matched[outer], (globs.show(outer), globs.show(inner))


def test_only_a_named_profile_can_loosen():
    restricted = ToolPolicy([], profile="RestrictedUnattended")
    assert restricted.is_loosened_by(ToolPolicy([], profile="Legacy"))
    assert not restricted.is_loosened_by(ToolPolicy([]))
    assert not ToolPolicy([]).is_loosened_by(restricted)


def test_the_guards_text_depends_on_meaning_and_not_on_order(tmp_path):
    def text(*rules, base=tmp_path, profile=None):
        return ToolPolicy(rules, base=base, profile=profile).describe()

    assert text("Read(a)", "Shell(ls)") == text("shell(ls)", "Read(./a)")
    others = [text("!Read(a)"), text("Read(a)", base=tmp_path / "b")]
    assert text("Read(a)") not in [*others, text("Read(a)", profile="RestrictedUnattended")]


def test_the_guards_text_is_the_one_that_streams_hold():
    policy = ToolPolicy("Read(/é)")
    assert policy.describe() == 'policy:{"profile":"Legacy","rules":["Read(/é)"]}'
    assert repr(policy) == "ToolPolicy(['Read(/é)'], profile='Legacy')"


@pytest.mark.parametrize(
    ("access", "ending"),
    [
        (Access("Shell", "ls | wc"), "no '|' in a command, even in quotes."),
        (Access("Shell", "ls -R"), "The rule !Shell(ls -R) denies this."),
        (Access("Shell", "rm"), "allows this. It allows Shell(ls), Shell(pwd)."),
        (Access("Read", "/a"), "No Read rule of the tool policy allows this."),
    ],
)
def test_a_denial_tells_the_model_why(access, ending):
    with pytest.raises(Denied) as denied:
        ToolPolicy(["Shell(ls)", "Shell(pwd)", "!Shell(ls -R)", "Tool(a)"]).check(access)
    assert denied.value.reason.endswith(ending)


def test_a_wider_rule_is_found_behind_one_that_needs_no_proof():
    child = ToolPolicy(["!Shell(ls -R)", "Shell(ls)", "Shell(rm)"])
    assert ToolPolicy(["Shell(ls)"]).first_rule_outside(child) == "Shell(rm)"
