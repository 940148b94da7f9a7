//! Moving in, and what the managed state means for a deletion.

use serde_json::{Value, json};
use tender_proto::{
    artifact::Artifact,
    ids::ResourceKey,
    kinds::{Kind, Stage},
    resource::MOVING_IN,
    run::{
        Phase::{Cancelled, Failed, Pending, Successful},
        Trigger,
    },
    status::State,
    subjects,
    terraform::{ManagedState, Push, StateSummary, Writer},
};

use super::{
    actors::Until,
    fixtures::{key, sourced},
    stacks::{
        annotate, apply_stack, custom, delete, drive_through_gate, driven, gates, of_type, phases, plan_of, request,
        request_run, typed,
    },
    world::World,
};

fn managed() -> Value {
    json!({"manageState": true})
}

fn push_state(world: &mut World, stack: &ResourceKey, resources: u64) {
    let summary = StateSummary { resources: Some(resources), ..StateSummary::default() };
    let mut state = ManagedState::empty(stack.clone());
    let after_run = world.runs(stack).iter().rfind(|run| run.has_applied()).map_or(0, |run| run.number);
    let push = Push { stack_uid: world.resources[stack].0.uid.clone(), after_run };
    state.write(&Artifact::default(), &summary, Writer::Person(&push), &mut world.journal()).unwrap();
    world.put_record(subjects::managed_state(stack), State::Terraform(state.into()));
    world.settle();
}

fn moving_in(manage_state: bool) -> (World, ResourceKey) {
    let mut world = World::fleet();
    let cron = json!({"crontab": "* * * * *"});
    let spec = sourced(json!({"type": "TERRAFORM", "cluster": "a", "manageState": manage_state, "cron": cron}));
    let stack = world.apply(Kind::InfrastructureStack, "network", spec);
    annotate(&mut world, &stack, MOVING_IN, "true");
    (world, stack)
}

#[test]
fn a_stack_that_is_moving_in_has_no_run_until_its_state_is_pushed() {
    let (mut world, stack) = moving_in(true);
    world.pass(600);
    assert!(world.runs(&stack).is_empty());
    assert!(world.stack_status(&stack).waiting[0].contains("tender state push stack/network"));
    for purpose in [plan_of(None), custom(&[Stage::Init])] {
        assert!(request(&mut world, &stack, purpose).message.unwrap().contains("tender state push"));
    }
    assert!(request(&mut world, &stack, Default::default()).prepared.is_none());
    push_state(&mut world, &stack, 3);
    assert_eq!(phases(&world, &stack), [Failed, Failed, Pending]);
}

#[test]
fn moving_in_late_puts_off_the_run_that_waits() {
    let (mut world, stack) = typed("TERRAFORM", managed());
    annotate(&mut world, &stack, MOVING_IN, "true");
    assert_eq!(phases(&world, &stack), [Cancelled]);
    push_state(&mut world, &stack, 3);
    assert_eq!(phases(&world, &stack), [Cancelled, Pending]);
}

#[test]
fn moving_in_without_managed_state_is_an_error() {
    let (mut world, stack) = moving_in(false);
    push_state(&mut world, &stack, 3);
    assert!(world.runs(&stack).is_empty());
    assert!(world.stack_status(&stack).errors[0].contains("manageState"));
}

#[test]
fn a_destroy_is_gated_without_approval_even_with_no_step_of_its_stage() {
    let (mut world, stack) = driven(json!({}), Until::Done);
    let steps = [json!({"cmd": "apply", "stage": "APPLY"}), json!({"cmd": "plan", "stage": "PLAN"})];
    world.apply(
        Kind::StackDefinition,
        "tool",
        json!({"steps": steps, "deleteSteps": [{"cmd": "rm", "stage": "INIT"}]}),
    );
    apply_stack(&mut world, json!({}));
    delete(&mut world, &stack, false);
    assert_eq!(gates(world.runs(&stack)[1]), [true]);
}

#[test]
fn a_managed_state_says_whether_there_is_anything_to_destroy() {
    for (fields, resources, destroys) in [(managed(), 2, true), (managed(), 0, false), (json!({}), 0, true)] {
        let (mut world, stack) = typed("TERRAFORM", fields);
        world.drive(&stack, 1, Until::Done);
        push_state(&mut world, &stack, resources);
        delete(&mut world, &stack, false);
        assert_eq!(world.exists(&stack), destroys);
        if destroys {
            assert_eq!(gates(world.runs(&stack)[1]), [false, false, true]);
            drive_through_gate(&mut world, &stack, 2, Until::Done);
            assert!(!world.exists(&stack), "buried whatever the state still lists");
        }
    }
}

#[test]
fn a_pushed_state_is_destroyed_with_the_current_inputs_once_they_can_be_had() {
    let (mut world, stack) = typed("TERRAFORM", managed());
    push_state(&mut world, &stack, 2);
    let repository = key(Kind::GitRepository, "fleet");
    let spec = world.resources[&repository].0.spec.clone();
    world.delete(&repository, false);
    delete(&mut world, &stack, false);
    let waiting = world.stack_status(&stack).waiting.join("; ");
    assert!(waiting.contains("GitRepository fleet") && waiting.contains("--detach"), "{waiting}");
    world.apply(Kind::GitRepository, "fleet", spec);
    world.settle();
    assert!(world.runs(&stack)[1].steps[1].command.contains("-destroy"));
    drive_through_gate(&mut world, &stack, 2, Until::Done);
    assert_eq!((phases(&world, &stack), world.exists(&stack)), (vec![Cancelled, Successful], false));
}

fn edit(world: &mut World, fields: Value) {
    apply_stack(world, of_type("TERRAFORM", fields));
}

fn newest(world: &World, stack: &ResourceKey) -> tender_proto::run::Run {
    world.runs(stack).pop().unwrap().clone()
}

/// A stack that has applied, and whose managed state lists resources.
fn built() -> (World, ResourceKey) {
    let (mut world, stack) = typed("TERRAFORM", managed());
    world.drive(&stack, 1, Until::Done);
    push_state(&mut world, &stack, 2);
    (world, stack)
}

#[test]
fn an_earlier_stacks_state_gates_every_run_and_is_not_destroyed() {
    let (mut world, stack) = built();
    delete(&mut world, &stack, true);
    let cron = json!({"crontab": "* * * * *", "autoApprove": true});
    edit(&mut world, json!({"manageState": true, "cron": cron}));
    world.drive(&stack, 1, Until::Done);
    let first = newest(&world, &stack);
    assert!(gates(&first) == [false, false, true] && first.warnings[0].contains("earlier stack"), "{first:?}");
    world.change_run(&stack, 1, |run, journal| run.cancel(journal).unwrap());
    world.pass(61);
    let scheduled = newest(&world, &stack);
    assert_eq!((scheduled.trigger, gates(&scheduled)), (Trigger::Cron, vec![false, false, true]));
    assert_eq!(gates(&request(&mut world, &stack, custom(&[Stage::Init]))), [true]);
    delete(&mut world, &stack, false);
    assert!(!world.exists(&stack));

    edit(&mut world, managed());
    push_state(&mut world, &stack, 2);
    request_run(&mut world, &stack, Trigger::Manual);
    assert_eq!(gates(&newest(&world, &stack)), [false; 3]);
}

#[test]
fn a_push_for_an_earlier_stack_does_not_end_a_move() {
    let (mut world, stack) = built();
    delete(&mut world, &stack, true);
    edit(&mut world, managed());
    annotate(&mut world, &stack, MOVING_IN, "true");
    assert_eq!(newest(&world, &stack).phase, Cancelled);
    push_state(&mut world, &stack, 2);
    assert_eq!(newest(&world, &stack).phase, Pending);
}

#[test]
fn turning_managed_state_off_gates_runs_and_turning_it_on_awaits_a_new_push() {
    let (mut world, stack) = built();
    edit(&mut world, json!({}));
    let off = newest(&world, &stack);
    assert!(gates(&off) == [false, false, true] && off.warnings[0].contains("manageState"), "{off:?}");
    drive_through_gate(&mut world, &stack, 2, Until::Done);
    request_run(&mut world, &stack, Trigger::Manual);
    assert_eq!(gates(&newest(&world, &stack)), [false; 3]);

    edit(&mut world, managed());
    assert_eq!(phases(&world, &stack), [Successful, Successful, Cancelled]);
    assert!(world.stack_status(&stack).waiting[0].contains("tender state push"));
    push_state(&mut world, &stack, 2);
    let on = newest(&world, &stack);
    assert!(on.phase == Pending && on.prepared.unwrap().manages_state);
}

#[test]
fn a_destroy_uses_the_state_that_was_applied_whatever_the_stack_now_says() {
    for (before, after) in [(managed(), json!({})), (json!({}), managed())] {
        let (mut world, stack) = typed("TERRAFORM", before.clone());
        world.drive(&stack, 1, Until::Done);
        if before == managed() {
            push_state(&mut world, &stack, 2);
        }
        edit(&mut world, after);
        delete(&mut world, &stack, false);
        request_run(&mut world, &stack, Trigger::Deletion);
        let destroy = newest(&world, &stack);
        assert_eq!((destroy.phase, destroy.prepared.unwrap().manages_state), (Pending, before == managed()));
    }
}

#[test]
fn a_run_names_the_inputs_whose_secrets_may_still_be_in_place() {
    let (mut world, stack) = typed("TERRAFORM", managed());
    let mut inputs = Vec::new();
    for (number, until) in [(1, Until::Done), (2, Until::Done), (3, Until::Failed)] {
        inputs.push(newest(&world, &stack).prepared.unwrap().inputs);
        world.drive(&stack, number, until);
        edit(&mut world, json!({"manageState": true, "variables": {"n": number}}));
    }
    assert_eq!(newest(&world, &stack).prepared.unwrap().earlier_inputs, [inputs[2].clone(), inputs[1].clone()]);
    let plan = request(&mut world, &stack, plan_of(None)).prepared.unwrap();
    assert!(inputs[1..].iter().all(|earlier| plan.earlier_inputs.contains(earlier)));
}

#[test]
fn after_a_restore_runs_need_approval_until_one_has_applied() {
    let (mut world, stack) = built();
    world.pass(1);
    world.restored = Some(world.now);
    world.restart();
    world.pass(1);
    assert_eq!(phases(&world, &stack), [Successful]);
    request_run(&mut world, &stack, Trigger::Manual);
    let first = newest(&world, &stack);
    assert!(gates(&first) == [false, false, true] && first.warnings[0].contains("restored"), "{first:?}");
    drive_through_gate(&mut world, &stack, 2, Until::Done);
    request_run(&mut world, &stack, Trigger::Manual);
    assert_eq!(gates(&newest(&world, &stack)), [false; 3]);
}

#[test]
fn a_stack_that_is_made_soon_after_a_restore_is_gated_and_not_forgotten_by_a_delete() {
    for (days, doubted) in [(6, true), (8, false)] {
        let mut world = World::fleet();
        world.restored = Some(world.now);
        world.restart();
        world.pass(days * 24 * 3600);
        let stack = apply_stack(&mut world, of_type("TERRAFORM", managed()));
        assert_eq!(gates(&newest(&world, &stack)), [false, false, doubted]);
        delete(&mut world, &stack, false);
        assert_eq!(world.exists(&stack), doubted);
        delete(&mut world, &stack, true);
        assert!(!world.exists(&stack));
    }
}
