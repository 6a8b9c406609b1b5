//! Reading a container's log.

use std::time::Duration;

use url::form_urlencoded::Serializer;

use super::{Client, Error, client::Request, kinds};

pub struct LogQuery<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    pub container: &'a str,
    /// The run before the last restart.
    pub previous: bool,
    /// How many of the last lines are wanted.
    pub lines: u32,
    /// Those lines are cut off after this many bytes.
    pub bytes: usize,
}

impl Client {
    pub async fn log_tail(&self, query: &LogQuery<'_>) -> Result<String, Error> {
        let pods = kinds::pods();
        let options = Serializer::new(String::new())
            .append_pair("container", query.container)
            .append_pair("previous", &query.previous.to_string())
            .append_pair("tailLines", &query.lines.to_string())
            .append_pair("limitBytes", &query.bytes.to_string())
            .finish();
        let path = format!("{}/log?{options}", pods.path(&pods.id(query.namespace, query.pod)));
        let deadline = Duration::from_secs(5);
        let response = self.send(&Request { accept: "*/*", deadline, ..Request::get(path) }).await?;
        Ok(String::from_utf8_lossy(&response.body).into_owned())
    }
}
