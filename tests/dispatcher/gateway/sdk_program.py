"""A program that knows nothing of us: it works with one SDK until it is done or refused."""

import sys

ASK = [{"role": "user", "content": "a private prompt"}]


def anthropic():
    from anthropic import Anthropic

    messages, asked = Anthropic().messages, {"model": "acme", "max_tokens": 8000, "messages": ASK}
    yield messages.create(**asked).content[0].text
    with messages.stream(**asked) as stream:
        yield "".join(stream.text_stream)


def openai():
    from openai import OpenAI

    client = OpenAI()
    chat = client.chat.completions.create
    yield chat(model="acme", messages=ASK).choices[0].message.content
    chunks = chat(model="acme", messages=ASK, stream=True)
    yield "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    yield client.responses.create(model="acme", input=ASK).output_text
    events = client.responses.create(model="acme", input=ASK, stream=True)
    yield "".join(event.delta for event in events if event.type == "response.output_text.delta")


def gemini():
    from google import genai

    client, asked = genai.Client(), {"model": "acme", "contents": ASK[0]["content"]}
    yield client.models.generate_content(**asked).text
    yield "".join(chunk.text for chunk in client.models.generate_content_stream(**asked))


def pydantic_ai():
    from pydantic_ai import Agent

    helper = Agent("openai-chat:acme", model_settings={"extra_headers": {"x-shp-agent-id": "aide"}})
    lead = Agent("openai-chat:acme")

    @lead.tool_plain
    async def delegate() -> str:
        return (await helper.run(ASK[0]["content"])).output

    yield lead.run_sync(ASK[0]["content"]).output


if __name__ == "__main__":
    for answer in globals()[sys.argv[1]]():
        print(answer)
