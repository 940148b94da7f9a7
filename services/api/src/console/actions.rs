//! The buttons. Each is one call to the API, with the digest or the numbers that its page showed.

use std::time::Duration;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde_json::json;
use tender_proto::{
    api::{List, RolloutReceipt, RunObject},
    kinds::Kind,
};

use super::{
    cookies::Receipt,
    guards::Posted,
    layout, links, sign_in,
    visit::{Visit, rollout_route, run_route},
    widgets::counted,
};
use crate::error::Error;

const RECEIPT_LIFETIME: Duration = Duration::from_secs(30);
/// A browser drops a cookie of more than 4 KiB.
const RECEIPT_BYTES: usize = 1500;

pub async fn act(Posted { visit, .. }: Posted) -> Response {
    let back = links::inside(visit.param("back"));
    let receipt = |text: String| Receipt(text[..text.floor_char_boundary(RECEIPT_BYTES)].into());
    match carry_out(&visit).await.and_then(|text| visit.set_cookie(&receipt(text), RECEIPT_LIFETIME)) {
        Ok(cookie) => ([cookie], Redirect::to(back)).into_response(),
        Err(error) if error.status() == StatusCode::UNAUTHORIZED => sign_in::leave(back),
        Err(error) => layout::refusal(&visit, &error),
    }
}

async fn carry_out(visit: &Visit) -> Result<String, Error> {
    let (key, verb, digest) = (visit.key()?, visit.param("do"), visit.param("digest"));
    let [from, to, number] = ["from", "to", "number"].map(|name| visit.param(name).parse::<u64>().ok());
    let destroy = visit.param("destroy") == "true";
    let mut body = json!({
        "namespace": key.namespace, "name": key.name, "digest": digest, "destroy": destroy, "from": from, "to": to,
    });
    let done = match verb {
        "approve" => "approved",
        "reject" => "rejected",
        _ => "is being cancelled",
    };
    let part = match (key.kind, verb) {
        (Kind::InfrastructureStack, "approve" | "reject" | "cancel") => {
            let run: RunObject = visit.post(&run_route(visit.param("id"), verb), body).await?;
            return Ok(format!("Run {} {done}", run.status.name));
        }
        (Kind::GlobalStack, "approve" | "reject") => {
            let runs: List<RunObject> = visit.post(&format!("/v1/global-stacks/{verb}"), body).await?;
            return Ok(format!("{} of {key} {done}", counted(runs.items.len(), "run")));
        }
        (_, "approve") => "/approval",
        (_, "pause") => "/pause",
        (_, "resume") if number.is_some() => {
            (body["expect"], body["number"]) = (json!(visit.param("expect")), json!(number));
            "/resume"
        }
        (_, "undo") if from.and(to).is_some() => "/undo",
        _ => return Err(Error::invalid(format!("{key} has no such button; load the page again"))),
    };
    let RolloutReceipt { result, warnings } = visit.post(&rollout_route(&key, part, &[]), body).await?;
    Ok([vec![format!("{key} {result}")], warnings].concat().join("; "))
}
