import { execFileSync } from "node:child_process";
import { createPublicKey } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Admin } from "@platformatic/kafka";
import { runJava, startJava, writeProperties } from "./java.js";
import { freePort, until } from "./process.js";
import { KEY_ID } from "./token-endpoint.js";

export const PASSWORD = "test-password";
const CLUSTER_ID = "dGVuYW50LWNkYy10ZXN0cw";

/** A certificate that signs itself. The broker shows it, and accepts it from clients. */
export function makeCertificate(folder: string) {
  const request = "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem -subj /CN=reader";
  execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], {
    cwd: folder,
    stdio: "ignore",
  });
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => readFileSync(join(folder, name), "utf8"));
  writeFileSync(join(folder, "keystore.pem"), key + cert);
  return { cert, key };
}

/**
 * A throwaway broker on loopback. `broker` is open to all, `tlsBroker` asks for a client certificate, and `saslBroker`
 * for a password over TLS, or for a JWT with the audience `kafka` that the certificate's key has signed.
 * The user `reader` may do anything, and `stranger` nothing.
 */
export async function startKafka() {
  const folder = mkdtempSync(join(tmpdir(), "tenant-cdc-kafka-"));
  const certificate = makeCertificate(folder);
  const addresses = await Promise.all([1, 2, 3, 4].map(async () => `127.0.0.1:${await freePort()}`));
  const [broker, tlsBroker, saslBroker, controller] = addresses;
  const advertised = `PLAINTEXT://${broker},SSL://${tlsBroker},SASL_SSL://${saslBroker}`;
  const security = "org.apache.kafka.common.security";
  const key = { ...createPublicKey(certificate.key).export({ format: "jwk" }), kid: KEY_ID, alg: "RS256" };
  writeFileSync(join(folder, "keys.json"), JSON.stringify({ keys: [key] }));
  const keysUrl = `file:${join(folder, "keys.json")}`;
  writeProperties(join(folder, "server.properties"), {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.quorum.voters": `1@${controller}`,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
    listeners: `${advertised},CONTROLLER://${controller}`,
    "advertised.listeners": advertised,
    "log.dirs": join(folder, "data"),
    "num.partitions": 3,
    "num.network.threads": 1,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "message.max.bytes": 32 * 1024 * 1024,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 4 * 1024 * 1024,
    "broker.session.timeout.ms": 6000,
    "ssl.keystore.type": "PEM",
    "ssl.keystore.location": "keystore.pem",
    "ssl.truststore.type": "PEM",
    "ssl.truststore.location": "cert.pem",
    "listener.name.ssl.ssl.client.auth": "required",
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
    "listener.name.sasl_ssl.plain.sasl.jaas.config": `${security}.plain.PlainLoginModule required user_reader="${PASSWORD}" user_stranger="${PASSWORD}";`,
    "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": `${security}.scram.ScramLoginModule required;`,
    "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": `${security}.scram.ScramLoginModule required;`,
    "listener.name.sasl_ssl.scram-sha-512.connections.max.reauth.ms": 2000,
    "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": `${security}.oauthbearer.OAuthBearerLoginModule required;`,
    "listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class": `${security}.oauthbearer.OAuthBearerValidatorCallbackHandler`,
    "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
    "sasl.oauthbearer.jwks.endpoint.url": keysUrl,
    "sasl.oauthbearer.expected.audience": "kafka",
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS;User:reader;User:CN=reader",
  });
  const users = [256, 512].flatMap((bits) => ["--add-scram", `SCRAM-SHA-${bits}=[name=reader,password=${PASSWORD}]`]);
  const format = ["format", "-c", "server.properties", "-t", CLUSTER_ID];
  await runJava(folder, "kafka.tools.StorageTool", ...format, ...users);

  const admin = new Admin({ clientId: "test", bootstrapBrokers: [broker], retries: 0 });
  const brokerCount = async () => (await admin.metadata({ topics: [], forceUpdate: true })).brokers.size;
  const allowKeys = `-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=${keysUrl}`;
  const start = () => startJava(folder, [allowKeys, "kafka.Kafka", "server.properties"], brokerCount);
  let stopServer = await start();
  /** Waits until the broker leads this many partitions of a topic. */
  const led = (topic: string, count: number) =>
    until(`the partitions of ${topic}`, async () => {
      await admin.metadata({ topics: [topic], forceUpdate: true });
      const partitions = Array.from({ length: count }, (_, partitionIndex) => ({ partitionIndex, timestamp: -1n }));
      return admin.listOffsets({ topics: [{ name: topic, partitions }] });
    });
  return {
    broker,
    tlsBroker,
    saslBroker,
    certificate,
    admin,
    async createTopic(topic: string, partitions = 1, settings: Record<string, string> = {}, replicas = 1) {
      const configs = Object.entries(settings).map(([name, value]) => ({ name, value }));
      await admin.createTopics({ topics: [topic], partitions, replicas, configs });
      await led(topic, partitions);
    },
    async growTopic(topic: string, count: number) {
      await admin.createPartitions({ topics: [{ name: topic, count, assignments: null }] });
      await led(topic, count);
    },
    async deleteTopic(topic: string) {
      await admin.deleteTopics({ topics: [topic] });
      await until(`${topic} to go`, async () => !(await admin.listTopics()).includes(topic));
    },
    /** Starts a second broker, and gives the function that kills it. */
    async addBroker() {
      const own = join(folder, "second");
      mkdirSync(own);
      writeProperties(join(own, "server.properties"), {
        "process.roles": "broker",
        "node.id": 2,
        "controller.quorum.voters": `1@${controller}`,
        "controller.listener.names": "CONTROLLER",
        listeners: `PLAINTEXT://127.0.0.1:${await freePort()}`,
        "log.dirs": join(own, "data"),
        "log.cleaner.dedupe.buffer.size": 4 * 1024 * 1024,
      });
      await runJava(own, "kafka.tools.StorageTool", ...format);
      return startJava(own, ["kafka.Kafka", "server.properties"], async () => (await brokerCount()) === 2);
    },
    async restart() {
      await stopServer();
      stopServer = await start();
    },
    async stop() {
      await admin.close();
      await stopServer();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
