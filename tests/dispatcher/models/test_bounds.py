import pytest

from dispatcher.models.bounds import IMAGE_TOKENS, bound_of

URL = "https://a.example/b"


def saying(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


@pytest.mark.parametrize(
    ("body", "hidden"),
    [
        ({"conversation": "conv_1"}, "conversation"),
        ({"conversation": {"id": "conv_1"}}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"cachedContent": "cachedContents/1"}, "cachedContent"),
        ({"extra_body": {"google": {"cached_content": "c"}}}, "cached_content"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
        (saying({"type": "file", "file": {"file_id": "file-1"}}), "file_id"),
        (saying({"type": "input_file", "file_url": URL}), "file_url"),
        (saying({"type": "image_url", "image_url": {"url": URL}}), "url"),
        (saying({"type": "document", "source": {"type": "url", "url": URL}}), "url"),
        (saying({"fileData": {"fileUri": URL}}), "fileUri"),
        (saying({"video": {"source": {"s3Location": {"uri": "s3://a/b"}}}}), "uri"),
        (saying({"file_data": "JVBERi0="}), "file_data"),
        (saying({"file_data": "data:application/pdf;base64,JVBE"}), "inline application/pdf"),
        (saying({"inlineData": {"mimeType": "video/mp4", "data": "AAAA"}}), "inline video/mp4"),
    ],
)
def test_input_whose_size_a_body_does_not_show_is_named(body, hidden):
    assert bound_of(body, "m", None).hidden == (hidden,)


@pytest.mark.parametrize(
    "body",
    [
        saying({"type": "text", "text": f'{{"url": "{URL}"}}'}),
        saying({"type": "tool_use", "name": "fetch", "input": {"url": URL}}),
        saying({"functionCall": {"name": "fetch", "args": {"url": URL}}}),
        saying({"type": "redacted_thinking", "data": "AAAA"}),
        saying({"source": {"type": "text", "media_type": "text/plain", "data": "Words."}}),
        {"tools": [{"type": "function", "function": {"parameters": {"url": "text"}}}]},
        {"tools": [{"name": "own"}, {"type": "bash_20250124"}, {"functionDeclarations": []}]},
        {"conversation": None, "plugins": []},
        "Just text.",
    ],
)
def test_a_body_that_holds_all_its_input_is_bounded_by_its_bytes(body):
    bound = bound_of(body, "m", None)
    assert (bound.hidden, bound.unbounded, bound.image_tokens) == ((), (), 0)


@pytest.mark.parametrize("size", [100, 2 * IMAGE_TOKENS])
def test_an_image_counts_as_the_dearest_can_however_few_its_bytes(size):
    data = "A" * size
    images = saying(
        {"image_url": {"url": f"data:image/png;base64,{data}"}},
        {"source": {"type": "base64", "media_type": "image/png", "data": data}},
        {"inlineData": {"mimeType": "image/png", "data": data}},
    )
    bound = bound_of(images, "m", None)
    assert 0 <= len(bound.body) + bound.image_tokens - 3 * max(size, IMAGE_TOKENS) < 500
    assert bound.hidden == ()


@pytest.mark.parametrize(
    ("body", "model", "words"),
    [
        ({}, "x-ai/grok-4", "reasoning"),
        ({}, "openai/gpt-5:online", "searches"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "m", "web_search"),
        ({"tools": [{"type": "a_tool_of_next_year"}]}, "m", "a_tool_of_next_year"),
        ({"tools": [{"googleSearch": {}}]}, "m", "googleSearch"),
        ({"web_search_options": {}}, "m", "web_search_options"),
        ({"prediction": {"content": "x"}}, "m", "prediction"),
    ],
)
def test_what_no_cap_binds_is_named(body, model, words):
    (named,) = bound_of(body, model, None).unbounded
    assert words in named


@pytest.mark.parametrize(
    "body", [{"n": 3}, {"n": 2, "best_of": 3}, {"generationConfig": {"candidateCount": 3}}]
)
def test_each_answer_that_is_asked_for_counts(body):
    assert bound_of(body, "m", None).replies == 3
