//! A gateway whose answers a test decides.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use tender_proto::{
    artifact::Artifact,
    codec,
    ids::Hidden,
    kinds::Stage,
    rpc::*,
    run::{Plan, RunFile, RunInputs, RunOutcome, StepCommand, StepVerdict, Terraform},
    task::{CHUNK_BYTES, Chunk},
    telemetry::SendSpans,
    terraform::{Outputs, StateLock, StateSummary},
};

use super::DEADLINE;

#[derive(Default)]
pub struct Gateway {
    pub steps: Vec<StepCommand>,
    pub source: Vec<(&'static str, String)>,
    pub terraform: Option<Terraform>,
    pub environment: Vec<(&'static str, String)>,
    pub grace: Option<Duration>,
    pub parks: bool,
    pub approved: bool,
    pub suspended: bool,
    pub held_steps: usize,
    pub cancelled: bool,
    pub disowned: bool,
    pub log_is_down: bool,
    pub state_is_down: bool,
    pub refused_writes: usize,
    pub foreign_lock: Option<StateLock>,
    pub locked: bool,
    pub log: Vec<u8>,
    pub exit_codes: Vec<i32>,
    pub pieces: BTreeMap<String, Bytes>,
    pub plan: Option<Plan>,
    pub parked: Option<Artifact>,
    pub state: Option<(Artifact, StateSummary)>,
    pub outcome: Option<RunOutcome>,
    pub outputs: Option<Outputs>,
}

impl Gateway {
    pub fn answer(&mut self, verb: &str, payload: &[u8]) -> Bytes {
        fn reply<C: Call>(payload: &[u8], answer: impl FnOnce(C) -> C::Reply) -> Bytes {
            codec::encode(&Ok::<_, Refusal>(answer(codec::decode(payload).unwrap()))).unwrap()
        }
        let refuse = |refusal| codec::encode(&Err::<(), Refusal>(refusal)).unwrap();
        match verb {
            _ if self.disowned || self.outcome.is_some() => refuse(Refusal::for_good("the run has ended")),
            Start::VERB => reply(payload, |_: Start| self.assignment()),
            FetchSource::VERB => reply(payload, |call: FetchSource| self.source_chunk(call.index)),
            RunnerPulse::VERB if self.cancelled => reply(payload, |_: RunnerPulse| Directive::Cancel),
            RunnerPulse::VERB => reply(payload, |_: RunnerPulse| Directive::Continue),
            BeginStep::VERB => reply(payload, |call: BeginStep| match self.steps[call.step].stage {
                Stage::Apply if self.plan.as_ref().is_some_and(|plan| plan.empty) => StepVerdict::Skip,
                Stage::Apply if !self.approved => StepVerdict::Wait,
                Stage::Apply if self.suspended => {
                    self.held_steps += 1;
                    StepVerdict::Suspended
                }
                _ => StepVerdict::Go,
            }),
            EndStep::VERB => reply(payload, |call: EndStep| self.exit_codes.push(call.exit_code)),
            AppendLog::VERB if self.log_is_down => refuse(Refusal::for_now("away")),
            AppendLog::VERB => reply(payload, |call: AppendLog| {
                self.log.truncate(call.offset as usize);
                self.log.extend(call.data);
            }),
            PutPiece::VERB => reply(payload, |call: PutPiece| {
                self.pieces.insert(Artifact::hash(&unzip(&call.zstd)).0, call.zstd);
            }),
            FetchPiece::VERB => reply(payload, |call: FetchPiece| self.pieces[&call.hash.0].clone()),
            SavePlan::VERB => reply(payload, |call: SavePlan| self.plan = Some(call.plan)),
            Park::VERB => reply(payload, |call: Park| self.parked.replace(call.folders).is_none()),
            ReadState::VERB => reply(payload, |_: ReadState| self.state.clone().map(|(content, _)| content)),
            LockState::VERB => reply(payload, |_: LockState| {
                self.locked = true;
                self.foreign_lock.clone()
            }),
            UnlockState::VERB => reply(payload, |_: UnlockState| self.locked = false),
            WriteState::VERB if self.state_is_down => {
                self.refused_writes += 1;
                refuse(Refusal::for_now("away"))
            }
            WriteState::VERB => reply(payload, |call: WriteState| self.state = Some((call.content, call.summary))),
            SendSpans::VERB => reply(payload, |_: SendSpans| ()),
            _ => reply(payload, |call: Finish| (self.outcome, self.outputs) = (Some(call.outcome), call.outputs)),
        }
    }

    fn assignment(&self) -> Assignment {
        let environment = self.environment.iter().cloned().chain([("PASSWORD", "hunter2".into())]);
        let inputs = RunInputs {
            steps: self.steps.clone(),
            workdir: "stack".into(),
            environment: environment.map(|(name, value)| (name.into(), Hidden(value))).collect(),
            files: vec![RunFile { path: "~/key".into(), content: "from a file\n".into() }],
            secrets: vec!["hunter2".into()],
            step_timeout: DEADLINE,
            grace: self.grace.unwrap_or(Duration::from_secs(30)),
            max_log_bytes: 1 << 20,
            max_state_bytes: 8 << 20,
            gate_timeout: if self.parks { Duration::ZERO } else { Duration::from_secs(600) },
            terraform: self.terraform.clone(),
        };
        let resume = |folders| Resume { folders, step: self.exit_codes.len(), plan: self.plan.clone() };
        Assignment { inputs, resume: self.parked.clone().map(resume) }
    }

    fn source_chunk(&self, index: u32) -> Chunk {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, content) in &self.source {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
        let tar = tar.into_inner().unwrap();
        let pieces: Vec<_> = tar.chunks(515).collect();
        Chunk { count: pieces.len() as u32, zstd: zstd::bulk::compress(pieces[index as usize], 0).unwrap().into() }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.log).into_owned()
    }

    pub fn read(&self, artifact: &Artifact) -> String {
        String::from_utf8(artifact.pieces.iter().flat_map(|hash| unzip(&self.pieces[&hash.0])).collect()).unwrap()
    }
}

fn unzip(zstd: &[u8]) -> Vec<u8> {
    zstd::bulk::decompress(zstd, CHUNK_BYTES).unwrap()
}
