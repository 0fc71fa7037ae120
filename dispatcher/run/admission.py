"""Decides whether a child may start. No credential is touched before it has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from opentelemetry.context import Context

from dispatcher.base.cancellation import Cancellation
from dispatcher.base.definition import Definition
from dispatcher.base.errors import Cancelled, Refused
from dispatcher.base.limits import cap_nano
from dispatcher.budget import stops
from dispatcher.budget.account import Account
from dispatcher.budget.ledger import Ask
from dispatcher.capability.grants import ANY, Capability
from dispatcher.capability.subset import attenuate, require
from dispatcher.models.bounds import provider_of
from dispatcher.recording.recorder import Author
from dispatcher.recording.tasks import Claim, Key
from dispatcher.run.handoff import resolve_evidence
from dispatcher.run.order import Order, Placement
from dispatcher.run.state import AgentState, ChildState
from shp_trace.core.redaction import RedactionPolicy


@dataclass(frozen=True, slots=True)
class Applicant:
    """A child that has been asked for, and may yet be refused."""

    parent: AgentState
    definition: Definition
    prompt: str
    order: Order
    placement: Placement
    run_id: str
    cancellation: Cancellation
    span_context: Context


def admit(child: Applicant) -> ChildState:
    """Check the limits and then the capability, and give the state, or raise the refusal."""
    parent, order, ledger = child.parent, child.order, child.parent.tree.ledger
    model = order.model or child.definition.model or parent.model
    capability, refusal = parent.capability, None
    try:
        capability = _capability(child, model)
    except Refused as error:
        refusal = error
    ask = Ask(
        child.cancellation,
        None if order.max_usd is None else cap_nano(order.max_usd),
        order.max_iterations,
        order.max_duration_sec,
        order.metered or order.invoker is None,
        child.placement.follows_siblings,
        refusal,
    )
    account = ledger.admit(parent.account, ask)
    try:
        return _state(child, account, capability, model)
    except BaseException:
        if account.lent:
            ledger.repay(account, 0, 0, 0)
        ledger.release(account)
        raise


def _state(
    child: Applicant, account: Account, capability: Capability, model: str | None
) -> ChildState:
    parent, order, placement = child.parent, child.order, child.placement
    redaction = capability.redaction
    if order.invoker is None:
        redaction |= RedactionPolicy(env=[parent.tree.api_key_env])
    state = ChildState(
        tree=parent.tree,
        account=account,
        author=Author(child.run_id, redaction, parent.run_id),
        capability=capability,
        task_owner=child.run_id,
        folder=placement.folder or parent.folder,
        model=model,
        project=placement.project or parent.project,
        target=placement.target or parent.target,
        definition=child.definition,
        order=order,
        placement=placement,
        thinking=child.definition.thinking if order.thinking is None else int(order.thinking),
    )
    state.prompt = state.redact(child.prompt)
    state.context = state.redact(order.context) if order.context else {}
    if refs := order.evidence_refs:
        own = parent.messages if isinstance(parent, ChildState) else ()
        visible = placement.visible or order.conversation or own
        state.evidence = state.redact(
            resolve_evidence(refs, visible, parent.run_id, parent.replies)
        )
    if (asked := order.max_iterations) and asked > (given := account.allowance_iterations):
        own_limit = given == parent.tree.ledger.limits.max_child_iterations
        limit = "max_child_iterations" if own_limit else "max_total_iterations"
        state.adjust("max_iterations", asked, given, f"{limit} leaves no more.")
    return state


def _capability(child: Applicant, model: str | None) -> Capability:
    order, placement, definition = child.order, child.placement, child.definition
    if placement.models is not None and ANY not in placement.models:
        listed = definition.models
        both = placement.models if listed is None or ANY in listed else placement.models & listed
        definition = replace(definition, models=both)
    tools = None if order.tools is None else frozenset(order.tools)
    built_in_turn, functions = order.invoker is None, frozenset(child.parent.tree.functions)
    asked = (order.capability, tools, bool(order.allow_delegation))
    capability = attenuate(child.parent.capability, definition, *asked, functions, built_in_turn)
    require(capability, "model", model)
    require(capability, "project", placement.project)
    require(capability, "target", placement.target)
    require(capability, "target", placement.source_target)
    if built_in_turn and not (model and capability.backend):
        lacking = "a backend (--api-base)" if model else "a model (--model, or in its agent file)"
        raise Refused("no_backend", f"With no invoker of your own, a child needs {lacking}.")
    if model and (built_in_turn or (order.metered and order.model)):
        tree = child.parent.tree
        tree.pricing.require(
            Refused, model, provider_of(capability.backend), tree.ledger.clock.now()
        )
    return capability


def claim_task(child: Applicant) -> tuple[Claim, Callable[[], None]]:
    """Give the claim on a child's task, and what ends a wait for another caller's run of it."""
    parent, order, placement, tree = child.parent, child.order, child.placement, child.parent.tree
    assert order.task_id
    project, agent = placement.project or parent.project, placement.agent_id
    key = Key(project or "", tree.principal or "", agent or child.definition.name, order.task_id)
    arguments = [
        *(child.prompt, order.description, order.context or {}, list(order.evidence_refs)),
        *(None if order.tools is None else sorted(order.tools), order.allow_delegation),
        *(order.model, order.thinking, order.max_iterations, order.max_usd),
        *(placement.target, placement.source_target),
    ]
    seconds = tree.ledger.limits.max_duration_sec
    give_up = min(parent.account.deadline_ns, tree.ledger.clock.now() + seconds * 10**9)

    def check() -> None:
        if child.cancellation.is_set():
            raise Cancelled("cancelled_before_start", "The wait for this task was cancelled.")
        if tree.ledger.clock.now() >= give_up:
            raise stops.deadline(Refused, seconds)

    return Claim(tree.tasks(), key, parent.task_owner, arguments, order.durable_task), check
