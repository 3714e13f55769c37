//! The keys of sources and sinks. Whatever is accepted here has also passed the engine's checks.

use super::{gives, gives_with, launch, refuses};

const HDFS: &str = "k.type = hdfs\nk.hdfs.path = file:///out\n";

#[test]
fn the_hdfs_sink_keeps_flumes_defaults_but_hides_unfinished_files() {
    gives(
        HDFS,
        &[
            "file_prefix = \"FlumeData\"",
            "format = \"sequencefile\"",
            "roll.interval = \"30s\"\nroll.body_size = 1024\nroll.count = 10\nroll.size = \"off\"",
            "!in_use",
            "!.conf:",
        ],
    );
    gives(&format!("{HDFS}k.hdfs.inUseSuffix = .a"), &["in_use_prefix = \"\""]);
    gives(&format!("{HDFS}k.hdfs.emptyInUseSuffix = true"), &["!in_use_prefix", "with a dot"]);
    gives(&format!("{HDFS}k.hdfs.rollInterval = 0"), &["no timer closes a file"]);
    gives(
        &format!("{HDFS}k.hdfs.filePrefix = %{{a.b}}%q%{{a b}}%H\nk.hdfs.round = true"),
        &["\"%{header:a.b}%%{a b}%H\"", "`%q` is no escape", "\"+08:00\"", "round = \"1s\""],
    );
    gives(
        &format!("{HDFS}k.hdfs.fileType = orc\nk.hdfs.orc.schema = struct<id:int>"),
        &["schema = \"struct<id:int>\"", "file_suffix = \".orc\"", "!roll."],
    );
    let orc = format!("{HDFS}k.hdfs.fileType = orc");
    gives(&orc, &["compression = \"zlib\""]);
    gives(&format!("{orc}\nk.hdfs.codeC = zstd"), &["compression = \"zstd\""]);
    refuses(&format!("{HDFS}k.hdfs.fileType = CompressedStream"), &["codeC: it is missing"]);
    refuses(&format!("{HDFS}k.hdfs.fileType = DataStream\nk.hdfs.codeC = gzip"), &["no codec"]);
    refuses(
        &format!("{HDFS}k.hdfs.fileType = DataStream\nk.serializer = a.Avro$B"),
        &["`avro_event`"],
    );
}

#[cfg(all(feature = "hdfs", feature = "s3"))]
#[test]
fn a_path_without_a_scheme_is_on_hadoops_default_file_system() {
    let at = |path: &str| format!("k.type = hdfs\nk.hdfs.path = {path}");
    gives(&at("logs"), &["path = \"/srv/logs\"", "no core-site.xml"]);
    let dir = tempfile::tempdir().unwrap();
    let site = "<?xml version='1.0'?><?xml-stylesheet href='configuration.xsl'?>\
        <configuration><!-- <property><name>fs.default.name</name><value>hdfs://old</value>\
        </property> --><property>\n<name>fs.defaultFS</name> <value> hdfs://lake/ </value></property>\
        <property><name>fs.s3a.endpoint</name><value>${host}:9000</value></property>\
        <property name='host' value='store'/><property name='fs.s3a.access.key' value='id'/>\
        <property name='fs.s3a.secret.key' value='${env.PATH}'/></configuration>";
    std::fs::write(dir.path().join("core-site.xml"), site).unwrap();
    let mut launch = launch();
    launch.hadoop_dirs = vec![dir.path().join("absent"), dir.path().into()];
    gives_with(&launch, &at("/logs"), &["path = \"hdfs://lake/logs\"", "hdfs.conf_dir", "!.conf:"]);
    gives_with(&launch, &at("logs"), &["path = \"hdfs://lake/user/f/logs\""]);
    gives_with(&launch, &at("s3a://bucket/a"), &["secret_access_key = \"${PATH}\""]);
    gives_with(&launch, &at("file:/logs"), &["path = \"/logs\"", "!hdfs."]);
    gives_with(
        &launch,
        &at("s3n://id:se/c%2Bret@bucket/a"),
        &["\"s3a://bucket/a\"", "secret_access_key = \"se/c+ret\"", "\"https://store:9000\""],
    );
    std::fs::write(dir.path().join("core-site.xml"), "<configuration><property></configuration>")
        .unwrap();
    let error = super::attempt(&at("/logs"), &launch).err().expect("it was accepted");
    super::assert_has(&error.to_string(), &["core-site.xml is no valid XML"]);
}

#[test]
fn listeners_and_commands_cut_lines_as_in_flume() {
    let listener = |kind: &str, more: &str| format!("r.type = {kind}\nr.port = 1\n{more}");
    gives(
        &listener("netcat", "r.bind = ::1\nr.max-line-length = 1000000"),
        &["\"[::1]:1\"", "acknowledge = true", "max_line_size = 3000000", "line_end = \"lf\""],
    );
    gives(&listener("netcatudp", "r.remoteAddress = from"), &["\"0.0.0.0:1\"", "\"from\""]);
    gives(&listener("syslogudp", "r.keepFields = Timestamp hostname"), &["[\"timestamp\", "]);
    gives(&listener("syslogtcp", "r.keepFields = true\nr.bind = a"), &["\"all\"", "bind: Flume"]);
    gives(
        "r.type = multiport_syslogtcp\nr.ports = 1 2\nr.charset.port.2 = GBK",
        &["[\"0.0.0.0:1\", \"0.0.0.0:2\"]", "port_encodings.2 = \"GBK\"", "!time_zone"],
    );
    gives(
        &listener("http", "r.handler = org.apache.flume.sink.solr.morphline.BlobHandler"),
        &["handler = \"blob\""],
    );
    let avro = listener("avro", "r.bind = a\nr.ssl = true\nr.keystore-password = hunter2\n");
    gives(&format!("{avro}r.keystore = a.pem"), &["tls.key_file = \"/srv/a.pem\"", "!hunter2"]);
    refuses(&format!("{avro}r.keystore = a.jks"), &["keytool", "!hunter2"]);

    let exec = "r.type = exec\nr.command = echo  'a ${b}'\nr.restartThrottle = 0\n";
    gives(exec, &[r#"command = ["echo", "'a", "$${b}'"]"#, "directory = \"/srv\"", "!.conf:"]);
    gives(&format!("{exec}r.shell = /bin/sh -c"), &[r#"command = "echo  'a $${b}'""#]);
    gives(&format!("{exec}r.shell = /bin/sh"), &["without `-c`"]);
}

#[test]
fn file_sources_keep_flumes_patterns_and_positions() {
    let taildir = "r.type = TAILDIR\nr.filegroups = f\nr.headers.f.a.b = c\nr.filegroups.f = ";
    gives(
        &format!("{taildir}logs/app.\\\\d"),
        &[
            "dir = \"/srv/logs\"\npattern = \"app.[0-9]\"\nheaders.\"a.b\" = \"c\"",
            "\"/home/f/.flume/taildir_position.json\"",
        ],
    );
    refuses(&format!("{taildir}/logs/*.log"), &["no glob"]);
    let spooldir = "r.type = spooldir\nr.spoolDir = in\n";
    gives(
        &format!(
            "{spooldir}r.basenameHeader = TRUE\nr.deletePolicy = immediate\nr.inputCharset = GBK"
        ),
        &["basename_header = \"basename\"", "\"delete\"", "\"keep\"", "max_line_chars = 2048"],
    );
    refuses(&format!("{spooldir}r.deserializer = AVRO"), &["`AVRO` is no deserializer"]);
}

#[test]
fn a_custom_interceptor_is_pointed_to_the_one_for_json() {
    let typed = |kind: &str| format!("r.interceptors = i\nr.interceptors.i.type = {kind}\n");
    refuses(&typed("com.example.TableInterceptor$Builder"), &["nearest built-in is `json`"]);
    let props = "r.interceptors.i.headers.table = source.table\nr.interceptors.i.timeField = ts";
    gives(&(typed("json") + props), &["headers.table = \"source.table\"", "time_field = \"ts\""]);
    gives(&typed("org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder"), &["\"uuid\""]);
    refuses(&(typed("regex_filter") + "r.interceptors.i.regex = ("), &["i.regex: as logweir's"]);
}

#[cfg(feature = "kafka")]
#[test]
fn kafka_keys_of_every_age_are_understood() {
    let source = "r.type = org.apache.flume.source.kafka.KafkaSource\n";
    let old = format!("{source}r.zookeeperConnect = a:2181,b/kafka\nr.topic = t\nr.groupId = g\n");
    gives(&old, &["[\"a:9092\", \"b:9092\"]", "ZooKeeper is not asked", "\"g\"", "\"latest\""]);
    let sink = "k.type = org.apache.flume.sink.kafka.KafkaSink\nk.brokerList = a:1\n";
    gives(&format!("{old}{sink}"), &["in a loop"]);
    gives(
        &format!(
            "{sink}k.kafka.topic = t-%{{a}}\nk.kafka.producer.acks = 0\nk.kafka.flumeBatchSize = 1"
        ),
        &["\"t-%{header:a}\"", "here: kafka.producer.acks", "`a1.sinks.k.flumeBatchSize`?"],
    );

    let secure = format!(
        "{source}r.kafka.bootstrap.servers = a:1\nr.kafka.topics = a, b\n\
         r.kafka.consumer.fetch.max.wait.ms = 9\nr.kafka.consumer.my.token = hunter2\n\
         r.kafka.consumer.security.protocol = SASL_SSL\nr.kafka.consumer.sasl.mechanism = PLAIN\n"
    );
    let login = r#"r.kafka.consumer.sasl.jaas.config = M required password="a username=\\"b;" username=${env:CARGO_PKG_NAME};"#;
    gives(
        &format!("{secure}{login}"),
        &[
            "topics = [\"a\", \"b\"]",
            "properties.\"fetch.wait.max.ms\"",
            "my.token: logweir's Kafka client has no such property",
            "!hunter2",
            "user = \"${CARGO_PKG_NAME}\"\npassword = 'a username=\"b;'",
        ],
    );
    let store = "r.kafka.consumer.ssl.truststore.location = a.jks";
    refuses(&format!("{secure}{store}"), &["keytool", "sasl.jaas.config: it is missing"]);
}

#[cfg(feature = "elasticsearch")]
#[test]
fn network_sinks_keep_their_destinations() {
    gives(
        "k.type = elasticsearch\nk.hostNames = a,b:9301\nk.indexName = %{app}\n\
         k.indexNameBuilder.dateFormat = yyyy.M",
        &[
            "[\"http://a:9200\", \"http://b:9201\"]",
            "\"%{header:app}-%Y.%n\"",
            "\"flume-logstash\"",
        ],
    );
    gives(
        "k.type = http\nk.endpoint = http://a/b\nk.rollback.200 = false\nk.rollback.4XX = false",
        &["200 = \"acknowledge\"", "4xx = \"dead-letter\"", "5xx = \"retry\""],
    );
    let avro = "k.type = avro\nk.hostname = a\nk.port = 1\nk.ssl = true\n";
    gives(avro, &["address = \"a:1\"", "batch_size = 100", "tls = true"]);
    refuses(&format!("{avro}k.trust-all-certs = true"), &["always verified"]);
}
