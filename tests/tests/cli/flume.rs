//! `logweir agent` and `logweir convert`.

use crate::site::Site;

const AGENT: &str = "
a1.sources = numbers
a1.channels = buffer
a1.sinks = lake
a1.sources.numbers.type = seq
a1.sources.numbers.totalEvents = 3
a1.sources.numbers.channels = buffer
a1.channels.buffer.type = file
a1.channels.buffer.dataDirs = channel
a1.sinks.lake.type = hdfs
a1.sinks.lake.channel = buffer
a1.sinks.lake.hdfs.path = out
a1.sinks.lake.hdfs.fileType = ORC
a1.sinks.lake.hdfs.orc.decode = delimited
a1.sinks.lake.hdfs.orc.fields = id
a1.sinks.lake.hdfs.orc.schema = struct<id:int>
";

fn site() -> Site {
    let site = Site::new();
    std::fs::create_dir(site.path("conf")).unwrap();
    // With it, no Hadoop of this machine has a say.
    site.write("conf/core-site.xml", "<configuration/>");
    site.write("conf/flume.conf", AGENT);
    site
}

#[test]
fn an_agent_takes_flumes_flags_and_its_conversion_goes_on_with_the_same_log() {
    let site = site();
    site.run(
        "agent --conf conf -conf-file conf/flume.conf -name a1 -Dflume.root.logger=INFO,console \
         -Xmx1g -XX:+UseG1GC -javaagent:a.jar -agentlib:b --no-reload-conf -i 5 --plugins-path p",
    )
    .says(0, "channel-logweir");
    assert_eq!(site.ids("out"), [0, 1, 2]);

    site.write("more.conf", "a1.sources.numbers.totalEvents = 5");
    let converted = site.run("convert conf/flume.conf more.conf -c conf").says(0, "count = 5");
    assert_eq!(converted.err, "");
    site.write("conf/agent.toml", converted.out);
    site.run("check conf/agent.toml").says(0, "is valid");
    site.run("run conf/agent.toml").says(0, "");
    assert_eq!(site.ids("out"), [0, 1, 2, 3, 4]);
}

#[test]
fn converting_runs_and_creates_nothing() {
    let site = site();
    site.write(
        "more.conf",
        "a1.sources.numbers.type = exec\na1.sources.numbers.command = touch ran",
    );
    for command in ["convert conf/flume.conf more.conf", "agent -d -f conf/flume.conf -f more.conf"]
    {
        let ran = site.run(&format!("{command} -c conf")).says(0, r#"["touch", "ran"]"#);
        assert!(ran.err.starts_with("logweir: warning: conf/flume.conf:6: "), "{}", ran.err);
    }
    assert_eq!(site.path("").read_dir().unwrap().count(), 2);
}

#[test]
fn an_agent_with_errors_lists_them_all_and_does_not_start() {
    let site = site();
    site.write("bad.conf", AGENT.replace("= seq", "= jms").replace("<id:int>", "<id:itn>"));
    site.run("agent -c conf -f bad.conf")
        .says(1, "logweir: bad.conf:5: a1.sources.numbers.type: `jms`")
        .says(1, "logweir: bad.conf:16: a1.sinks.lake.hdfs.orc.schema: ");
    assert!(!site.path("channel-logweir").exists());
    site.run("agent -n agent -f bad.conf").says(1, "no agent `agent`; give --name one of: a1");
    site.run("agent -n a1 -z zk:2181").says(1, "give it with -f");
    site.run("convert absent.conf").says(1, "cannot read absent.conf");
}
