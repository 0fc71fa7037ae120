import json
import subprocess
import threading

from tests.support.agents import call_model
from tests.support.model_server import LoopbackServer, completion, scripted

TASK = ("--task-id", "review-1", "--state", "state.db", "--format", "json")


def test_eight_processes_make_one_child(ask, run, command, events):
    with LoopbackServer(lambda _: completion("Once.")) as server:
        processes = [
            subprocess.Popen(command(server, *TASK), stdout=subprocess.PIPE) for _ in range(8)
        ]
        results = [json.loads(process.communicate(timeout=300)[0]) for process in processes]
    assert [process.returncode for process in processes] == [0] * 8
    assert len(server.received) == 1
    assert sorted(result["outcome"] for result in results) == ["completed", *["replayed"] * 7]
    assert {result["answer"] for result in results} == {"Once."}
    (row,) = ask("query", "tasks", events)
    assert (row["runs"], row["replays"]) == (1, 7)
    run("audit", events)


def test_a_kill_in_the_middle_never_makes_a_second(ask, command, words, events):
    killed = threading.Event()

    def kill(_):
        process.kill()
        killed.wait(60)
        return completion("Too late.")

    with LoopbackServer(kill) as server:
        process = subprocess.Popen(command(server, *TASK))
        assert process.wait(120) == -9
        killed.set()
        result = ask(*words(server, *TASK), status=1)
    assert (result["outcome"], result["code"], len(server.received)) == ("failed", "interrupted", 1)
    assert ask("summary", events)["unknown_calls"] == 1


def test_a_replay_needs_no_budget_and_another_parent_gets_nothing(ask, words, events):
    with scripted(completion("Private.")) as server:
        ask(*words(server, *TASK))
        assert (
            ask(*words(server, *TASK, "--max-total-usd", "0", prompt="Else."))["answer"]
            == "Private."
        )
        other = ask(*words(server, *TASK, "--parent-id", "other"), status=1)
    assert (other["code"], other["answer"]) == ("task_conflict", "")
    assert [row["code"] for row in ask("refusals", events)] == ["task_conflict"]


def test_a_refusal_claims_no_id_and_a_durable_task_cannot_change(new_tree, agent):
    task = {"invoker": call_model, "metered": True, "task_id": "t", "durable_task": True}
    with new_tree() as tree:
        refused = tree.dispatch(agent, "Go.", max_usd=0, **task)
        results = [
            refused,
            *(tree.dispatch(agent, prompt, **task) for prompt in ("Go.", "Go.", "No.")),
        ]
    assert [r.code or r.outcome for r in results] == [
        "budget_usd",
        "completed",
        "replayed",
        "task_changed",
    ]
