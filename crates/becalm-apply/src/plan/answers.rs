//! The answers that the server has given so far, from which a decision is made.

use kube::core::Status;
use serde_json::Value;

use super::{Question, Request, Step, fail, send};
use crate::model::{Error, Target, refusal};

#[derive(Default)]
pub(crate) struct Answers(pub(crate) Vec<(Request, Result<Value, Box<Status>>)>);

impl Answers {
    /// Stores an answer, for a decision outside a call. If a write finds its object changed, all
    /// earlier answers are dropped, so that the decision starts again.
    pub(crate) fn take_in(
        &mut self,
        request: Request,
        result: kube::Result<Value>,
        about: &Target,
    ) -> Result<(), Error> {
        match (request, result) {
            (Request::Write(_), Err(kube::Error::Api(status)))
                if refusal::is_outdated(&status) || refusal::is_gone(&status) =>
            {
                self.0.clear()
            }
            (request, Ok(found)) => self.0.push((request, Ok(found))),
            (request, Err(kube::Error::Api(status))) => self.0.push((request, Err(status))),
            (_, Err(error)) => return Err(about.request_error(error).during("read")),
        }
        Ok(())
    }

    /// The server's answer to a request, which is sent first if need be.
    pub(super) fn to(&self, request: impl Into<Request>) -> Step<Result<&Value, &Status>> {
        let request = request.into();
        self.known(&request).map_or_else(|| send(request), Ok)
    }

    pub(super) fn known(&self, request: &Request) -> Option<Result<&Value, &Status>> {
        let (_, answer) = self.0.iter().find(|(sent, _)| sent == request)?;
        Some(answer.as_ref().map_err(|status| &**status))
    }

    /// The answer to a question that the operator need not have the right to ask. Any other refusal is
    /// an error `about` this object.
    pub(super) fn if_allowed(&self, question: Question, about: &Target) -> Step<Option<&Value>> {
        match self.to(question)? {
            Ok(found) => Ok(Some(found)),
            Err(status) if matches!(status.code, 403 | 404) => Ok(None),
            Err(status) => fail(about.refusal_error(status)),
        }
    }
}
