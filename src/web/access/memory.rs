//! What is remembered of tokens: the API server's last answer on each, and browsers' sessions. None of it is stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::namespaces::NamespaceRights;
use super::review::Access;

const ALLOWED_FOR: Duration = Duration::from_secs(10);
const REFUSED_FOR: Duration = Duration::from_secs(2);
/// So that a hanging API server holds up few of the requests of those who are signed in.
const RETRY_AFTER: Duration = Duration::from_secs(30);
pub const SESSION_LENGTH: Duration = Duration::from_secs(12 * 3600);
const MAX_ENTRIES: usize = 4096;
const MAX_CONCURRENT_NEW_TOKENS: usize = 16;

/// Secrets are looked up by their hash, so that the time of a comparison tells nothing.
type Fingerprint = [u8; 32];

fn fingerprint(secret: &str) -> Fingerprint {
    Sha256::digest(secret).into()
}

pub fn hex_hash(secret: &str) -> String {
    fingerprint(secret).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
struct Answer {
    access: Access,
    given: Instant,
    /// When the API server is to be asked again.
    due: Instant,
    /// Held while it is asked again, so that a page's requests share one review.
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Answer {
    fn lets_in(&self) -> bool {
        matches!(self.access, Access::Allowed(..))
    }
}

pub struct Answers {
    by_token: Mutex<HashMap<Fingerprint, Answer>>,
    /// Tokens that were let in do not wait here, so a flood of bad ones cannot put off their review.
    newcomers: Semaphore,
    grace: Duration,
}

impl Answers {
    pub fn new(grace: Duration) -> Self {
        Self { by_token: Mutex::default(), newcomers: Semaphore::new(MAX_CONCURRENT_NEW_TOKENS), grace }
    }

    /// `None` when `review` cannot answer, and the token was not let in within the grace before.
    pub async fn access(
        &self,
        token: &str,
        now: Instant,
        review: impl Future<Output = Option<Access>>,
    ) -> Option<Access> {
        let key = fingerprint(token);
        let recall = || lock(&self.by_token).get(&key).cloned();
        let asking = recall().filter(Answer::lets_in).map(|answer| answer.asking);
        let (_alone, _turn) = match &asking {
            Some(asking) => (Some(asking.lock().await), None),
            None => (None, self.newcomers.acquire().await.ok()),
        };
        let known = recall().filter(|answer| match answer.lets_in() {
            true => now.duration_since(answer.given) < self.grace.max(ALLOWED_FOR),
            false => now.duration_since(answer.given) < REFUSED_FOR,
        });
        let answer = match known {
            Some(recent) if now < recent.due => return Some(recent.access),
            _ => match review.await {
                Some(access) => Answer { access, given: now, due: now + ALLOWED_FOR, asking: Arc::default() },
                None => Answer { due: now + RETRY_AFTER, ..known? },
            },
        };
        let mut by_token = lock(&self.by_token);
        if by_token.get(&key).is_none_or(|newer| newer.given <= answer.given) {
            by_token.insert(key, answer.clone());
        }
        trim(&mut by_token, |answer| (answer.lets_in(), answer.given));
        Some(answer.access)
    }
}

/// What is known of each limited user's namespaces.
pub struct Users {
    by_identity: Mutex<HashMap<Fingerprint, (Instant, Arc<NamespaceRights>)>>,
    grace: Duration,
}

impl Users {
    pub fn new(grace: Duration) -> Self {
        Self { by_identity: Mutex::default(), grace }
    }

    pub fn rights(&self, identity: &str, now: Instant) -> Arc<NamespaceRights> {
        let mut all = lock(&self.by_identity);
        let (used, rights) =
            all.entry(fingerprint(identity)).or_insert_with(|| (now, NamespaceRights::new(self.grace).into()));
        *used = now;
        let rights = rights.clone();
        all.retain(|_, (used, _)| now.duration_since(*used) < SESSION_LENGTH);
        trim(&mut all, |(used, _)| *used);
        rights
    }
}

/// A browser holds a session's id, and not the token: a cookie for `localhost` goes to every port on it.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Fingerprint, (Instant, String)>>);

impl Sessions {
    pub fn open(&self, token: &str, now: Instant) -> String {
        // The token is what makes the id impossible to guess; the number only tells its sessions apart.
        let id = hex_hash(&format!("{} {token}", fastrand::u128(..)));
        let mut sessions = lock(&self.0);
        sessions.retain(|_, (opened, _)| now.duration_since(*opened) < SESSION_LENGTH);
        sessions.insert(fingerprint(&id), (now, token.to_owned()));
        trim(&mut sessions, |(opened, _)| *opened);
        id
    }

    pub fn token(&self, id: &str, now: Instant) -> Option<String> {
        let (opened, token) = lock(&self.0).get(&fingerprint(id))?.clone();
        (now.duration_since(opened) < SESSION_LENGTH).then_some(token)
    }

    pub fn close(&self, id: &str) {
        lock(&self.0).remove(&fingerprint(id));
    }
}

/// Drops the entry of least worth, if there is one too many.
fn trim<T, W: Ord>(entries: &mut HashMap<Fingerprint, T>, worth: impl Fn(&T) -> W) {
    if entries.len() > MAX_ENTRIES
        && let Some(least) = entries.iter().min_by_key(|(_, entry)| worth(entry)).map(|(key, _)| *key)
    {
        entries.remove(&least);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::web::access::review::User;

    fn allowed() -> Option<Access> {
        Some(Access::Allowed(User::default(), Default::default()))
    }

    /// Each step is a time in seconds, what the API server would say, and what must come of it.
    async fn play(steps: &[(u64, Option<Access>, Option<Access>)]) {
        let (answers, start) = (Answers::new(Duration::from_secs(3600)), Instant::now());
        for (seconds, said, expected) in steps {
            let access = answers.access("t", start + Duration::from_secs(*seconds), async { said.clone() }).await;
            assert_eq!(access, *expected, "at {seconds}s");
        }
    }

    #[tokio::test]
    async fn a_revoked_token_is_soon_out_and_an_outage_does_not_bring_it_back() {
        let invalid = || Some(Access::Invalid);
        play(&[(0, allowed(), allowed()), (9, invalid(), allowed()), (10, invalid(), invalid()), (20, None, None)])
            .await;
    }

    #[tokio::test]
    async fn an_outage_lets_nobody_new_in_and_the_others_stay_for_the_grace() {
        play(&[
            (0, None, None),
            (1, allowed(), allowed()),
            (60, None, allowed()),
            (3600, None, allowed()),
            (3601, None, None),
        ])
        .await;
    }

    #[tokio::test]
    async fn a_refusal_of_bayplans_own_account_ends_the_grace() {
        let refused = || Some(Access::CannotReview(String::new()));
        play(&[(0, allowed(), allowed()), (10, refused(), refused()), (20, None, None)]).await;
    }

    #[tokio::test]
    async fn bad_tokens_crowd_nobody_out() {
        let (answers, start) = (Answers::new(Duration::from_secs(3600)), Instant::now());
        answers.access("good", start, async { allowed() }).await;
        let later = start + Duration::from_secs(60);
        for number in 0..MAX_ENTRIES + 10 {
            answers.access(&number.to_string(), later, async { Some(Access::Invalid) }).await;
        }
        assert_eq!(lock(&answers.by_token).len(), MAX_ENTRIES);
        assert_eq!(answers.access("good", later, async { None }).await, allowed());
    }

    #[test]
    fn a_session_ends_in_time() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let name = sessions.open("t", start);
        assert_eq!(sessions.token(&name, start).as_deref(), Some("t"));
        assert_eq!(sessions.token(&name, start + SESSION_LENGTH), None);
    }
}
