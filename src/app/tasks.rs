//! Background tasks. None is meant to end, so one that does ends the process.

use std::collections::HashMap;

use anyhow::anyhow;
use tokio::task::{Id, JoinSet};

#[derive(Default)]
pub struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.running.spawn(task).id(), name);
    }

    pub async fn first_death(&mut self) -> anyhow::Error {
        let (id, how) = match self.running.join_next_with_id().await {
            Some(Ok((id, ()))) => (id, "ended".to_owned()),
            Some(Err(cause)) => (cause.id(), format!("failed: {cause}")),
            None => return anyhow!("nothing is running"),
        };
        anyhow!("the background task `{}` {how}", self.names.get(&id).unwrap_or(&"unknown"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_named() {
        let mut tasks = Tasks::default();
        tasks.spawn("steady", std::future::pending());
        tasks.spawn("quitter", async {});
        assert_eq!(tasks.first_death().await.to_string(), "the background task `quitter` ended");
        tasks.spawn("crasher", async { panic!("on purpose") });
        assert!(tasks.first_death().await.to_string().contains("`crasher` failed"));
    }
}
