//! What the admin server answers at each path.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use parking_lot::Mutex;
use serde::Serialize;

use super::access::Access;
use super::history::{self, History};
use super::shared_read::SharedRead;
use super::{AdminOptions, MetricsFormat, flume, page, prometheus};
use crate::status::{DeadLetterExcerpt, Monitor, Status};

const TEXT: &str = "text/plain; charset=utf-8";

type Answer = Response<Full<Bytes>>;

pub(super) struct Routes {
    options: AdminOptions,
    status: SharedRead<Status>,
    letters: SharedRead<Vec<DeadLetterExcerpt>>,
    history: Mutex<History>,
}

#[derive(Clone, Copy)]
enum Endpoint {
    Health,
    Readiness,
    Metrics(MetricsFormat),
    Status,
    History,
    DeadLetters,
}

impl Routes {
    pub(super) fn new(monitor: Monitor, options: AdminOptions) -> Self {
        let for_letters = monitor.clone();
        let read_letters = move || for_letters.status().recent_dead_letters();
        Self {
            options,
            status: SharedRead::new(Duration::from_millis(20), move || monitor.status()),
            letters: SharedRead::new(Duration::from_millis(500), read_letters),
            history: Mutex::default(),
        }
    }

    pub(super) async fn keep_history(&self) -> Infallible {
        loop {
            if let Some(status) = self.status.get().await {
                self.history.lock().add(&status);
            }
            tokio::time::sleep(history::INTERVAL).await;
        }
    }

    pub(super) async fn answer(&self, request: Parts, peer: IpAddr) -> Answer {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            let refusal = text(StatusCode::METHOD_NOT_ALLOWED, "use GET; events go to a source");
            return with_header(refusal, header::ALLOW, "GET, HEAD");
        }
        if let Some((kind, content)) = page::file(request.uri.path()) {
            return respond(StatusCode::OK, kind, content);
        }
        let (endpoint, needed) = match request.uri.path().trim_end_matches('/') {
            "/healthz" => (Endpoint::Health, Access::Health),
            "/readyz" => (Endpoint::Readiness, Access::Health),
            "/metrics" => (Endpoint::Metrics(self.options.metrics), Access::Metrics),
            "/metrics/prometheus" => {
                (Endpoint::Metrics(MetricsFormat::Prometheus), Access::Metrics)
            }
            "/metrics/flume" => (Endpoint::Metrics(MetricsFormat::Flume), Access::Metrics),
            "/status" => (Endpoint::Status, Access::Everything),
            "/history" => (Endpoint::History, Access::Everything),
            "/dead-letters" => (Endpoint::DeadLetters, Access::Everything),
            _ => {
                let paths = "try /, /healthz, /readyz, /metrics, /status or /dead-letters";
                return text(StatusCode::NOT_FOUND, paths);
            }
        };
        match Access::of(&request.headers, peer, &self.options) {
            access if access >= needed => self.serve(endpoint, access).await.unwrap_or_else(|| {
                text(StatusCode::SERVICE_UNAVAILABLE, "the log does not answer; its disk may hang")
            }),
            Access::Health => with_header(
                text(StatusCode::UNAUTHORIZED, "send the header `Authorization: Bearer TOKEN`"),
                header::WWW_AUTHENTICATE,
                "Bearer",
            ),
            _ => text(
                StatusCode::FORBIDDEN,
                "this can quote events, so without a token it is shown only at localhost; set `token` under [admin]",
            ),
        }
    }

    async fn serve(&self, endpoint: Endpoint, access: Access) -> Option<Answer> {
        let status = || self.status.get();
        Some(match endpoint {
            Endpoint::Health => probe(Status::is_healthy, "unhealthy", &*status().await?, access),
            Endpoint::Readiness => probe(|it| it.ready, "not ready", &*status().await?, access),
            Endpoint::Metrics(MetricsFormat::Prometheus) => {
                let metrics = prometheus::text(status().await?, access == Access::Everything);
                respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", metrics)
            }
            Endpoint::Metrics(MetricsFormat::Flume) => json(&flume::counters(&*status().await?)),
            Endpoint::Status => json(&*status().await?),
            Endpoint::History => json(&*self.history.lock()),
            Endpoint::DeadLetters => json(&*self.letters.get().await?),
        })
    }
}

fn probe(is_good: fn(&Status) -> bool, otherwise: &str, status: &Status, access: Access) -> Answer {
    if is_good(status) {
        return text(StatusCode::OK, "ok");
    }
    let problems = if access == Access::Everything { &status.problems[..] } else { &[] };
    text(StatusCode::SERVICE_UNAVAILABLE, &[&[otherwise.into()], problems].concat().join("\n"))
}

fn json(value: &impl Serialize) -> Answer {
    match serde_json::to_vec(value) {
        Ok(json) => respond(StatusCode::OK, "application/json; charset=utf-8", json),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}

fn text(code: StatusCode, line: &str) -> Answer {
    respond(code, TEXT, format!("{line}\n"))
}

fn respond(code: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(body.into()));
    *answer.status_mut() = code;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, page::CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    answer.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    answer
}

fn with_header(mut answer: Answer, name: header::HeaderName, value: &'static str) -> Answer {
    answer.headers_mut().insert(name, HeaderValue::from_static(value));
    answer
}
