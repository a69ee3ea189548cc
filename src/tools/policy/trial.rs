//! Evaluates one imagined InitProducerId, for `policy explain` and `policy test`.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::admission::{InitContext, InitKind, InitRecord, InitRequest};
use fencepost_core::base::{Identity, Principal};
use fencepost_core::policy::{Mode, Policy, Setting};
use fencepost_core::replay::{Replay, Replayed};
use serde::Serialize;

use crate::observe::audit::record::Verdict;
use crate::observe::{Recognised, ViolationAdvice};

/// A producer whose id nobody holds, and whose budgets are unspent.
#[derive(Debug, Default)]
pub struct Trial {
    pub id: Option<String>,
    pub principal: Option<String>,
    pub source: Option<IpAddr>,
    pub client_id: Option<String>,
    pub timeout: Option<Duration>,
}

/// What a policy makes of a [`Trial`]. This is the JSON of `policy explain`.
#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub rule: Arc<str>,
    pub mode: Mode,
    pub recognised: Option<Recognised>,
    pub verdict: Verdict,
    #[serde(rename = "objection")]
    pub violation: Option<ViolationAdvice>,
    pub settings: Vec<Setting>,
}

impl Trial {
    pub fn evaluate(&self, policy: &Arc<Policy>) -> Evaluation {
        let principal = self.principal.as_deref();
        let principal = principal.map(Principal::without_prefix);
        let init = InitRecord {
            client: Identity {
                principal: principal.map_or(Principal::Anonymous, Principal::from_name),
                source: (self.source.unwrap_or(Ipv4Addr::UNSPECIFIED.into())).to_canonical(),
                client_id: Identity::client_id(self.client_id.as_deref().unwrap_or("").as_bytes())
                    .into(),
            },
            request: InitRequest {
                id: self.id.as_deref().map(Into::into),
                timeout: self.timeout,
                kind: InitKind::Fresh,
            },
            context: InitContext::default(),
            held: Duration::ZERO,
            outcome: None,
        };
        let Replayed {
            matched, violation, ..
        } = Replay::new(Arc::clone(policy)).play(&init, Duration::ZERO);
        let (rule, id) = (&matched.rule, init.request.id.as_ref());
        Evaluation {
            rule: Arc::clone(&rule.name),
            mode: rule.mode,
            recognised: matched.recognition.map(Recognised::from),
            verdict: Verdict::of(violation.as_ref()),
            violation: violation.map(|found| ViolationAdvice::of(&found, rule, &init.client, id)),
            settings: matched.settings(),
        }
    }
}
