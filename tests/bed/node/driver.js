// KafkaJS behind the commands of tests/bed/src/client.rs.

const { setTimeout: sleep } = require("node:timers/promises");
const { oneLine, serve } = require("./commands.js");
const { configure } = require("./settings.js");

class Driver {
  #producer;
  #connected;
  #transaction;
  #member;
  #pods = [];

  version() {
    return [require("kafkajs/package.json").version];
  }

  async producer(...pairs) {
    await this.#producer?.disconnect();
    const options = configure(pairs);
    this.#producer = options.kafka.producer(options.producer);
    this.#connected = undefined;
    this.#transaction = undefined;
  }

  abandon() {
    this.#producer = undefined;
  }

  // KafkaJS initialises an id as it begins the first transaction, which stays local until a write.
  async init() {
    await this.begin();
  }

  async begin() {
    await this.#connect();
    this.#transaction ??= await this.#producer.transaction();
  }

  async send(topic, partition, value) {
    await this.#connect();
    const messages = [{ partition: Number(partition), value }];
    await (this.#transaction ?? this.#producer).send({ topic, messages });
  }

  async enqueue(...record) {
    await this.#connect();
    this.send(...record).catch(console.error);
  }

  async offsets(topic, partition, offset) {
    await this.#transaction.sendOffsets({
      consumerGroupId: this.#member.options.consumer.groupId,
      topics: [{ topic, partitions: [{ partition: Number(partition), offset }] }],
    });
  }

  async commit() {
    await this.#transaction.commit();
    this.#transaction = undefined;
  }

  async abort() {
    await this.#transaction.abort();
    this.#transaction = undefined;
  }

  async close() {
    await this.#producer.disconnect();
  }

  async consumer(...pairs) {
    await this.leave();
    const options = configure(pairs);
    const consumer = options.kafka.consumer(options.consumer);
    const member = { options, consumer, partitions: [], fetched: [], polled: new Map() };
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      member.partitions = Object.values(payload.memberAssignment).flat();
      member.fetched = [];
      member.polled.clear();
    });
    consumer.on(consumer.events.CRASH, ({ payload }) => {
      member.failure = payload.error;
    });
    this.#member = member;
  }

  async subscribe(...topics) {
    const member = this.#member;
    await member.consumer.connect();
    await member.consumer.subscribe({ topics, ...member.options.subscribe });
    const eachMessage = async (record) => member.fetched.push(record);
    await member.consumer.run({ eachMessage, ...member.options.run });
  }

  async poll(count, timeoutMs) {
    const member = this.#member;
    const deadline = Date.now() + Number(timeoutMs);
    while (member.fetched.length < Number(count) && Date.now() < deadline) {
      if (member.failure) {
        throw member.failure;
      }
      await sleep(10);
    }
    return member.fetched.splice(0, Number(count)).map(({ topic, partition, message }) => {
      member.polled.set(partition, { topic, partition, offset: `${Number(message.offset) + 1}` });
      return `${partition}:${message.offset}:${message.value}`;
    });
  }

  assignment() {
    return this.#member.partitions;
  }

  async checkpoint() {
    await this.#member.consumer.commitOffsets([...this.#member.polled.values()]);
  }

  async leave() {
    await this.#member?.consumer.disconnect();
    this.#member = undefined;
  }

  // Many drivers in one process, for tests/bed/src/fleet.rs.
  fleet(size, ...words) {
    const runs = Array.from({ length: Number(size) }, (_, number) => {
      this.#pods[number] ??= new Driver();
      return follow(this.#pods[number], words.join("\t").replaceAll("{pod}", number));
    });
    return Promise.all(runs);
  }

  // An idempotent producer asks for its producer id as it connects, so that waits for its first use.
  #connect() {
    this.#connected ??= this.#producer.connect();
    return this.#connected;
  }
}

async function follow(pod, script) {
  const began = Date.now();
  try {
    for (const step of script.split("\t&&\t")) {
      const [command, ...args] = step.split("\t");
      await pod[command](...args);
    }
    return `${Date.now() - began}`;
  } catch (error) {
    return `${Date.now() - began} ${oneLine(error)}`;
  }
}

serve(new Driver());
