// The official JavaScript SDK: CARD SECRET -> whether it verifies the card, and the card as it signs it.

import { generateAgentCardSignature, verifyAgentCardSignature } from "@a2a-js/sdk";

const { signatures, ...card } = JSON.parse(process.argv[2]);
const key = new TextEncoder().encode(process.argv[3]);

const verify = verifyAgentCardSignature(async () => key);
const verifies = await verify({ ...card, signatures }).then(() => true, () => false);
const signed = await generateAgentCardSignature(key, { alg: "HS256", kid: "k1", typ: "JOSE" })(card);
console.log(JSON.stringify({ verifies, signed }));
