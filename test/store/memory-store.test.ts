import { keepsTheContract } from './contract.js';
import { MemoryStore } from './memory-store.js';

describe('the in-memory store', () => keepsTheContract(() => new MemoryStore()));
