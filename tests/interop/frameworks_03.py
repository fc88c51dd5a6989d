"""Callers that need the official SDK at 0.3: URL WAY... -> JSON of what each of them read."""

import asyncio
import json
import re
import sys

import crewai
import litellm
from a2a.client import ClientFactory, create_text_message_object
from a2a.types import TaskArtifactUpdateEvent
from a2a.utils import get_data_parts, get_text_parts
from crewai.a2a import A2AClientConfig
from strands.agent.a2a_agent import A2AAgent

QUESTIONS = ("question", "choice", "login", "draft")


def strands(url, way):
    return str(A2AAgent(url)(way)).removesuffix("\n")


def complete(url, way, **options):
    messages = [{"role": "user", "content": way}]
    return litellm.completion(model="a2a/answers", api_base=f"{url}/a2a", messages=messages, **options)


def litellm_send(url, way):
    return complete(url, way).choices[0].message.content


def litellm_stream(url, way):
    return "".join(chunk.choices[0].delta.content or "" for chunk in complete(url, way, stream=True))


class Delegating(crewai.BaseLLM):
    """Sends its messages to the remote agent, and then repeats what its prompt says came back."""

    card: str = ""
    to_send: list = []

    def call(self, messages, *arguments, response_model=None, **options):
        if self.to_send:
            reply = {"a2a_ids": [self.card], "message": self.to_send.pop(0), "is_a2a": True}
            return response_model(**reply)
        return "Final Answer: " + json.dumps(remote_texts(messages[-1]["content"]))

    def supports_function_calling(self):
        return False


def remote_texts(prompt):
    """The text of each message of the remote agent in the conversation that CrewAI shows its model."""
    texts = []
    for start in re.finditer(r"^\{", prompt.partition("<PREVIOUS_A2A_CONVERSATION>")[2], re.MULTILINE):
        message, _ = json.JSONDecoder().raw_decode(start.string, start.start())
        if message.get("role") == "agent":
            texts += [part.get("text", "") for part in message["parts"]]
    return "".join(texts)


def crew(url, way):
    card = f"{url}/.well-known/agent-card.json"
    model = Delegating(model="stub", card=card, to_send=[way, "Those"] if way in QUESTIONS else [way])
    agent = crewai.Agent(role="Boss", goal="Ask", backstory="Asks.", llm=model, a2a=A2AClientConfig(endpoint=card))
    return json.loads(agent.execute_task(crewai.Task(description="Ask", expected_output="Text", agent=agent)))


def sdk_03(url, way):
    """Prints each chunk, and the message of a last status that is not `completed`."""

    async def follow():
        client = await ClientFactory.connect(url)
        read = []
        async for task, update in client.send_message(create_text_message_object(content=way)):  # noqa: B007
            if isinstance(update, TaskArtifactUpdateEvent):
                read += get_text_parts(update.artifact.parts)
                read += map(json.dumps, get_data_parts(update.artifact.parts))
        if task.status.state != "completed":
            read += get_text_parts(task.status.message.parts)
        return "".join(read)

    return asyncio.run(follow())


def main(url, *ways):
    results = {}
    for caller in (strands, litellm_send, litellm_stream, crew, sdk_03):
        results[caller.__name__] = read = {}
        for way in ways:
            try:
                read[way] = caller(url, way)
            except Exception as error:
                read[way] = f"raised {error!r}"
    print(json.dumps(results))


main(*sys.argv[1:])
