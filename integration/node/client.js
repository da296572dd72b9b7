// Uses each family through node-redis: node client.js SOCKET PROTOCOL
import assert from "node:assert/strict";
import { createClient, RESP_TYPES } from "redis";

const [path, protocol] = process.argv.slice(2);
const client = await createClient({ socket: { path }, RESP: Number(protocol) }).connect();
const binary = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
const equal = async (reply, expected) => assert.deepEqual(await reply, expected);

async function copyByChunks(commands, source, target) {
  for (let reply = await commands.scanDump(source, 0); reply.iterator !== 0; ) {
    await commands.loadChunk(target, reply.iterator, reply.chunk);
    reply = await commands.scanDump(source, reply.iterator);
  }
}

const families = [
  async ({ bf }) => {
    await equal(bf.reserve("b", 0.001, 1000, { EXPANSION: 4 }), "OK");
    await equal(bf.add("b", "a"), true);
    await equal(bf.mAdd("b", ["a", "b"]), [false, true]);
    await equal(bf.insert("fixed", ["x"], { CAPACITY: 5, ERROR: 0.01, NONSCALING: true }), [true]);
    await equal(bf.exists("b", "a"), true);
    await equal(bf.card("b"), 2);
    await equal((await bf.info("b"))["Expansion rate"], 4);
    await copyByChunks(binary.bf, "b", "b2");
    await equal(bf.mExists("b2", ["b", "c"]), [true, false]);
  },
  async ({ cf }) => {
    await equal(cf.reserve("c", 1000, { BUCKETSIZE: 4, MAXITERATIONS: 30, EXPANSION: 2 }), "OK");
    await equal(cf.add("c", "a"), true);
    await equal(cf.addNX("c", "a"), false);
    await equal(cf.insert("c", ["a", "b"]), [true, true]);
    await equal((await cf.insertNX("c", ["b", "c"], { NOCREATE: true })).map(Number), [0, 1]);
    await equal(cf.del("c", "b"), true);
    await equal((await cf.info("c"))["Bucket size"], 4);
    await copyByChunks(binary.cf, "c", "c2");
    await equal(cf.count("c2", "a"), 2);
    await equal(cf.exists("c2", "b"), false);
  },
  async ({ topK }) => {
    await equal(topK.reserve("k", 2, { width: 2000, depth: 7, decay: 0.925 }), "OK");
    await equal(topK.add("k", ["a", "b", "a"]), [null, null, null]);
    await equal(topK.incrBy("k", { item: "c", incrementBy: 9 }), ["b"]);
    await equal(topK.query("k", ["a", "b"]), [true, false]);
    await equal(topK.count("k", "a"), [2]);
    await equal(topK.list("k"), ["c", "a"]);
    await equal((await topK.listWithCount("k"))[0].count, 9);
    await equal((await topK.info("k")).decay, 0.925);
  },
  async ({ cms }) => {
    await equal(cms.initByDim("s", 2000, 7), "OK");
    await equal(cms.initByProb("s2", 0.001, 0.01), "OK");
    await equal(cms.incrBy("s", { item: "x", incrementBy: 3 }), [3]);
    await equal(cms.merge("s2", [{ name: "s", weight: 2 }]), "OK");
    await equal(cms.query("s2", ["x", "z"]), [6, 0]);
    await equal((await cms.info("s2")).count, 6);
  },
  async ({ tDigest }) => {
    await equal(tDigest.create("t", { COMPRESSION: 100 }), "OK");
    await equal(tDigest.add("t", [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]), "OK");
    await equal(tDigest.merge("m", ["t"], { COMPRESSION: 50, OVERRIDE: true }), "OK");
    await equal(Promise.all([tDigest.min("m"), tDigest.max("m")]), [1, 10]);
    await equal(Promise.all([tDigest.quantile("m", [0.5]), tDigest.cdf("m", [5.5])]), [[6], [0.5]]);
    await equal(Promise.all([tDigest.rank("m", [3]), tDigest.revRank("m", [3])]), [[2], [7]]);
    await equal(Promise.all([tDigest.byRank("m", [1]), tDigest.byRevRank("m", [1])]), [[2], [9]]);
    await equal(tDigest.trimmedMean("m", 0.1, 0.9), 5.5);
    await equal((await tDigest.info("m")).Compression, 50);
    await equal(tDigest.reset("m"), "OK");
  },
];

for (const family of families) await family(client);
await client.close();
console.log(`${families.length} families`);
