//! One imagined start.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{Identity, Principal};
use fencepost_core::hygiene::{Circumstances, Rehearsal, Scene, Start, StartKind, Take};
use fencepost_core::policy::{Mode, Policy, Setting};
use serde::Serialize;

use crate::observe::Grounds;
use crate::observe::audit::record::Verdict;

/// A producer with an id that nobody holds, and its budgets unspent.
#[derive(Debug, Default)]
pub struct Trial {
    pub id: Option<String>,
    pub principal: Option<String>,
    pub source: Option<IpAddr>,
    pub client_id: Option<String>,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Serialize)]
pub struct Judgement {
    pub rule: Arc<str>,
    pub mode: Mode,
    pub verdict: Verdict,
    pub objection: Option<Grounds>,
    pub settings: Vec<Setting>,
}

impl Trial {
    pub fn judge(&self, policy: &Arc<Policy>) -> Judgement {
        let principal = self.principal.as_deref();
        let principal = principal.map(Principal::without_prefix);
        let scene = Scene {
            client: Identity {
                principal: principal.map_or(Principal::Anonymous, Principal::from_name),
                source: (self.source.unwrap_or(Ipv4Addr::UNSPECIFIED.into())).to_canonical(),
                client_id: Identity::client_id(self.client_id.as_deref().unwrap_or("").as_bytes())
                    .into(),
            },
            start: Start {
                id: self.id.as_deref().map(Into::into),
                timeout: self.timeout,
                kind: StartKind::Fresh,
            },
            circumstances: Circumstances::default(),
            held: Duration::ZERO,
            outcome: None,
        };
        let Take {
            ruling, objection, ..
        } = Rehearsal::new(Arc::clone(policy)).play(&scene, Duration::ZERO);
        let (rule, id) = (&ruling.rule, scene.start.id.as_ref());
        Judgement {
            rule: Arc::clone(&rule.name),
            mode: rule.mode,
            verdict: Verdict::of(objection.as_ref()),
            objection: objection.map(|it| Grounds::of(&it, rule, &scene.client, id)),
            settings: ruling.settings(),
        }
    }
}
